import os

import pytest
from watchd.adapters.native.schema import to_event

from watchd.events import Event
from watchd.privacy.redactor import Redactor
from watchd.system.branch import branch_of
from watchd.worker.admission import admit

HASHER = Redactor(b"key")


def test_the_branch_is_found_from_a_subfolder_and_in_a_worktree(bench):
    bench.git("init", "-b", "main")
    bench.commit("src/a.txt")
    bench.git("worktree", "add", "-b", "fix/größe", "trees/one")
    bench.git("worktree", "add", "--detach", "trees/two")
    found = [branch_of(bench.work / name) for name in ("src", "trees/one/src", "trees/two", "trees/removed")]
    assert found == ["main", "fix/größe", None, None]


def test_a_submodule_names_its_folder_by_a_relative_path(bench):
    bench.write("modules/a/HEAD", "ref: refs/heads/inner\r\n")
    assert branch_of(bench.write("a/.git", "gitdir: ../modules/a\n").parent) == "inner"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".git/HEAD", b""),
        (".git/HEAD", b"ref: refs/heads/.invalid\n"),
        (".git/HEAD", b"ref: refs/remotes/origin/main\n"),
        (".git/HEAD", b"ref: refs/heads/a\nb\n"),
        (".git/HEAD", b"ref: refs/heads/" + b"a" * 5000),
        (".git", b"gitdir: gone\n"),
        (".git", b"gitdir: \0\xff"),
    ],
    ids=range(7),
)
def test_an_odd_repository_has_no_branch_and_does_not_take_that_of_the_one_above(bench, name, content):
    bench.git("init", "-b", "main")
    bench.write(f"inner/{name}", content)
    assert branch_of(bench.work / "inner") is None


def test_a_pipe_is_not_opened(tmp_path):
    (tmp_path / ".git").mkdir()
    os.mkfifo(tmp_path / ".git/HEAD")
    assert branch_of(tmp_path) is None


@pytest.mark.parametrize(
    ("kind", "given", "local", "branch"),
    [
        ("start", None, True, "main"),
        ("worktree", None, True, "main"),
        ("start", "said", True, "said"),
        ("start", None, False, None),
    ],
)
def test_an_event_from_this_host_is_given_its_branch(bench, kind, given, local, branch):
    bench.git("init", "-b", "main")
    admit([event := Event(run="r1", kind=kind, workdir=str(bench.work), branch=given)], HASHER, local=local)
    assert event.branch == branch


@pytest.mark.parametrize("name", [b"someone@example.com", b"\xff"])
def test_a_branch_that_cannot_be_kept_gets_an_alias(bench, name):
    bench.write(".git/HEAD", b"ref: refs/heads/" + name)
    admit([event := Event(run="r1", kind="start", workdir=str(bench.work))], HASHER, local=True)
    assert event.branch.startswith("hidden-")


@pytest.mark.parametrize(
    ("fields", "branch"),
    [
        ({"branch": " fix/x "}, "fix/x"),
        ({"branch": {"of": "a tree"}}, None),
        ({"branches": 3}, None),
        ({"kind": "claim", "branch": "fix/x"}, None),
    ],
)
def test_a_native_start_may_name_its_branch_and_a_senders_own_field_is_still_ignored(fields, branch):
    assert to_event({"run": "r1", "kind": "start"} | fields, HASHER).branch == branch
