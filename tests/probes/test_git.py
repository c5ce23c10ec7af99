import os
import shutil

import pytest

PUSHED = {"git": "pushed"}
NOT_PUSHED = ("fail", "1 commit is not pushed, expected none")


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


def commit_elsewhere(bench, branch, parent):
    """Someone else moves a branch of the remote."""
    remote = bench.folder / "remote"
    bench.git("-C", remote, "checkout", "-B", branch, parent)
    bench.git("-C", remote, "commit", "--allow-empty", "-m", branch)
    bench.git("-C", remote, "checkout", "--detach")


def clone(bench, *flags):
    """It has one new commit, on the new branch `fix`. The remote has a branch of someone else's."""
    remote = bench.folder / "remote"
    bench.git("init", "-b", "main", remote)
    bench.git("-C", remote, "config", "uploadpack.allowFilter", "true")
    bench.git("-C", remote, "commit", "--allow-empty", "-m", "first")
    commit_elsewhere(bench, "main", "main")
    commit_elsewhere(bench, "theirs", "main")
    bench.git("clone", "--branch", "main", *flags, remote.as_uri(), ".")
    bench.git("checkout", "-b", "fix")
    bench.commit()


@pytest.mark.parametrize("flags", ["--depth=1", "--single-branch", "--depth=1 --filter=blob:none"])
@pytest.mark.parametrize("push", ["origin fix", "-u origin fix", "origin HEAD:refs/heads/renamed"])
def test_pushed_is_right_in_a_clone_of_one_branch(bench, flags, push):
    clone(bench, *flags.split())
    assert bench.check(PUSHED) == NOT_PUSHED
    bench.git("push", *push.split())
    assert bench.check(PUSHED)[0] == "pass"
    bench.commit("b.txt")
    assert bench.check(PUSHED) == NOT_PUSHED


def test_pushed_is_right_on_a_detached_head_with_a_relative_push_address(bench):
    clone(bench, "--depth=1")
    bench.git("clone", "--bare", "../remote", "../fork")
    bench.git("remote", "set-url", "--push", "origin", "../fork")
    bench.git("checkout", "--detach")
    assert bench.check(PUSHED) == NOT_PUSHED
    bench.git("push", "origin", "HEAD:refs/heads/fix")
    bench.work = bench.write("folder/file", "").parent
    assert bench.check(PUSHED)[0] == "pass"


@pytest.mark.parametrize(("push", "branch"), [("origin fix", "fix"), ("-u origin fix:renamed", "renamed")])
def test_a_pushed_branch_that_someone_built_on_is_no_failure(bench, push, branch):
    clone(bench, "--depth=1")
    bench.git("push", *push.split())
    commit_elsewhere(bench, branch, branch)
    status, why = bench.check(PUSHED)
    assert status == "error" and "fetch them" in why
    bench.git("fetch", "origin", branch)
    assert bench.check(PUSHED)[0] == "pass"


def test_unpushed_work_fails_although_the_tracked_branch_has_moved_on(bench):
    clone(bench, "--depth=1")
    bench.git("branch", "--set-upstream-to", "origin/main")
    commit_elsewhere(bench, "main", "main")
    assert bench.check(PUSHED) == NOT_PUSHED


def test_a_remote_that_cannot_be_asked_is_an_error_that_names_the_fix(bench):
    clone(bench, "--depth=1")
    shutil.rmtree(bench.folder / "remote")
    status, why = bench.check(PUSHED)
    assert status == "error" and "origin could not be asked" in why and "--no-single-branch" in why


def test_a_clone_that_tracks_every_branch_needs_no_remote(bench):
    clone(bench, "--depth=1", "--no-single-branch")
    bench.git("push", "origin", "fix")
    shutil.rmtree(bench.folder / "remote")
    assert bench.check(PUSHED)[0] == "pass"
    bench.commit("b.txt")
    assert bench.check(PUSHED) == NOT_PUSHED


def test_asking_the_remote_writes_nothing_and_runs_nothing_of_the_repositorys(bench):
    def contents():
        return {path: path.read_bytes() for path in bench.work.rglob("*") if path.is_file()}

    clone(bench, "--depth=1", "--filter=blob:none")
    bench.git("push", "origin", "fix")
    marker = bench.folder / "ran"
    for remote in ("origin", "watchd"):
        bench.git("config", f"remote.{remote}.uploadpack", f"touch {marker}; git-upload-pack")
    bench.git("config", "protocol.ext.allow", "always")
    bench.git("config", "remote.helper.url", f"ext::touch {marker}")
    before = contents()
    assert bench.check(PUSHED)[0] == "pass"
    assert (marker.exists(), contents()) == (False, before)
    bench.git("ls-remote", "origin")
    assert marker.exists(), "git on its own does run it"
