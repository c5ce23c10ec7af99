import os

import pytest


@pytest.fixture
def repo(bench):
    bench.git("init")
    return bench


def test_commits_are_counted_from_an_empty_repository(repo):
    assert repo.progress(git="commits") == 0
    repo.commit()
    assert repo.progress(git="commits") == 1


@pytest.mark.parametrize("kind", ["new_commit", "clean", "pushed"])
def test_a_folder_that_is_no_repository_is_an_error(bench, kind):
    assert bench.check({"git": kind})[0] == "error"


def test_a_commit_from_just_before_the_run_is_not_new(repo):
    assert repo.check({"git": "new_commit"}) == ("fail", "the repository has no commit")
    repo.commit()
    repo.begin()
    assert repo.check({"git": "new_commit"})[1].startswith("there is no new commit")
    repo.commit("b.txt")
    assert repo.check({"git": "new_commit"})[0] == "pass"


def test_an_unclean_tree_names_its_files_even_if_the_config_hides_them(repo):
    repo.commit()
    repo.git("config", "status.showUntrackedFiles", "no")
    assert repo.check({"git": "clean"})[0] == "pass"
    repo.write("new file", "")
    assert repo.check({"git": "clean"})[1] == "the working tree has uncommitted changes in new file, expected none"


def test_pushed_counts_the_commits_that_no_remote_has(repo):
    assert repo.check({"git": "pushed"})[0] == "fail"
    repo.commit()
    repo.git("init", "--bare", repo.folder / "remote")
    repo.git("remote", "add", "origin", repo.folder / "remote")
    assert repo.check({"git": "pushed"}) == ("fail", "1 commit is not pushed, expected none")
    repo.git("push", "origin", "HEAD")
    assert repo.check({"git": "pushed"})[0] == "pass"


def test_changes_follow_the_content_and_not_the_activity(repo):
    repo.commit()
    first = repo.progress(git="changes")
    repo.commit()
    assert repo.progress(git="changes") == first
    seen = []
    for text in ("two", "three", "one"):
        repo.write("a.txt", text)
        seen.append(repo.progress(git="changes"))
    assert (len(set(seen)), seen[-1]) == (3, first)


def test_nothing_that_the_repositorys_config_names_is_run(repo):
    repo.commit(".gitattributes", "*.txt filter=spy")
    repo.commit()
    marker = repo.folder / "ran"
    for key in ("core.fsmonitor", "filter.spy.clean"):
        repo.git("config", key, f"touch {marker}; cat")
    repo.git("config", "filter.spy.required", "true")
    os.utime(repo.work / "a.txt", (1, 1))  # so git must read it again
    assert repo.check({"git": "clean"}, {"git": "new_commit"})[0] == "pass"
    assert not marker.exists()
    repo.git("-c", "core.fsmonitor=", "status")
    assert marker.exists(), "git on its own does run it"
