"""A run is named by its task, host, folder, branch and labels, and found by the beginning of its id."""

import json

import pytest

from watchd.engine import controls, queries
from watchd.errors import RefusedError
from watchd.events import Event
from watchd.views import approval_view

ASKING = "mode: recover\nmatch: {workdir: /srv}\nrecovery: {failed: {command: [redo]}}"
NAME = "job on build-2 in shop (main) [ticket=42]"


def start(t, run="r1", **fields):
    usual = {
        "task": "job",
        "host": "build-2",
        "workdir": "/srv/acme/shop",
        "branch": "main",
        "labels": {"ticket": "42"},
    }
    t.ingest([Event(run=run, kind="start", **usual | fields)])


def found(t, search):
    return sorted(run["run"] for run in t.read(queries.open_runs, search=search)["runs"])


def test_a_view_a_notice_and_an_incident_name_the_run_and_hold_no_path(timeline):
    start(t := timeline())
    t.send("end", status="error")
    t.wait("3s")
    (notice,) = t.notices("run.failed")
    parts = {"host": "build-2", "folder": "shop", "branch": "main", "labels": {"ticket": "42"}, "worker": None}
    for shown in (notice, export := t.read(queries.show_run, "r1", traces=True)):
        assert {key: shown[key] for key in ("name", *parts)} == {"name": NAME} | parts
    assert notice["title"] == f"{NAME} failed" and f"{NAME}, id r1" in notice["text"]
    assert t.read(queries.list_incidents, closed=None, limit=1)["incidents"][0]["name"] == NAME
    assert "acme" not in json.dumps([notice, export])


def test_a_run_with_no_task_is_named_by_the_rest_or_else_by_its_id(timeline):
    start(t := timeline(), task=None, branch=None, labels=None)
    t.ingest([Event(run="bare", kind="heartbeat")])
    assert (t.view()["name"], t.view("bare")["name"]) == ("a run on build-2 in shop", "bare")


@pytest.mark.parametrize(
    ("workdir", "folder"),
    [
        *((home, "~") for home in ("/home/alice", "/home/alice/", "/root", "/nfs/home/alice", "C:\\Users\\alice")),
        ("/home/alice/shop", "shop"),
        ("/srv/root", "root"),
        ("/deep" * 100 + "/shop", "shop"),
        ("/", None),
        ("/home/alice/shop/..", None),
        ("/srv/alice@example.com", None),
        ("/srv/-home-alice-shop", None),
        ("/srv/two\nlines", None),
        ("/mnt/ftp://alice:pw@host", None),
        ("/srv/from-the/alice-config", None),
    ],
)
def test_a_private_folder_is_neither_shown_nor_found(timeline, monkeypatch, workdir, folder):
    monkeypatch.setenv("KEY", "from-the/alice-config")
    start(t := timeline('env: {KEY: "${KEY}"}'), workdir=workdir)
    t.send("wait", reason="review")
    assert t.view()["folder"] == folder
    assert "alice" not in json.dumps([t.view(), t.notices()]) and found(t, "alice") == []


def test_a_label_that_is_a_path_keeps_only_its_end(timeline):
    start(t := timeline(), labels={"out": "/srv/acme/report.md", "area": "web/cart"})
    assert t.view()["labels"] == {"out": "…/report.md", "area": "web/cart"}


def test_long_parts_and_many_labels_leave_a_short_name_that_keeps_their_ends(timeline):
    labels = {f"key{number}": "v" * 200 for number in range(32)}
    start(t := timeline(), host="h" * 190 + "-7", workdir="/" + "f" * 150, branch="b" * 200, labels=labels)
    view = t.view()
    assert len(view["name"]) < 160 and "h-7 in " in view["name"] and view["name"].endswith(", +31]")
    assert view["labels"] == labels


def test_a_digest_names_its_runs(timeline):
    t = timeline()
    for number in range(22):
        start(t, f"r{number:02}")
        t.send("wait", f"r{number:02}", reason="review")
    t.wait("10s")
    (digest,) = t.notices("digest")
    assert f"- {NAME} is waiting for you (id " in digest["text"] and digest["notices"][0]["name"] == NAME


def test_an_approval_says_where_it_would_run_and_only_operators_see_the_path(timeline):
    start(t := timeline(ASKING))
    t.send("end", status="error")
    t.wait("3s")
    t.restart()
    (notice,), (listed,) = t.notices("approval.requested"), t.read(queries.status)["approvals"]
    assert ", on watchd's own host, in shop." in notice["text"]
    assert (listed["name"], listed["host"], listed["directory"]) == (NAME, None, "/srv/acme/shop")
    assert "acme" not in json.dumps(
        [notice, t.view(), approval_view(t.read(queries.find_approval, listed["id"])), t.decide()]
    )


def test_an_approval_names_the_tasks_directory_when_the_run_was_elsewhere(timeline):
    start(t := timeline("mode: recover\nworkdir: /opt/tools\nrecovery: {failed: {command: [redo]}}"))
    t.send("end", status="error")
    t.wait("3s")
    (notice,) = t.notices("approval.requested")
    assert (notice["folder"], notice["approval"]["folder"]) == ("shop", "tools")


def test_a_search_finds_the_runs_that_have_all_its_words(timeline):
    start(t := timeline())
    start(t, "r2", host="Laptop", workdir="/srv/site", branch="fix/cart", labels={"ticket": "43"})
    for search, runs in {"job": "r1 r2", "laptop": "r2", "shop": "r1", "cart ticket=43": "r2", "shop r2": ""}.items():
        assert found(t, search) == runs.split()


def typed(t, name):
    return t.read(queries.show_run, name, prefix=True)


def test_a_unique_prefix_finds_an_open_or_a_closed_run_and_a_whole_id_wins(timeline):
    t = timeline()
    for run in ("night", "nightly-1", "nightly-20"):
        start(t, run)
    assert typed(t, "night")["run"] == "night"
    silence = t.do(controls.add_silence, task=None, run="nightly-2", until=t.now + 1, reason="x", by="me", prefix=True)
    assert (silence["run"], silence["name"]) == ("nightly-20", NAME)
    assert t.do(controls.close_run, "nightly-2", "me", prefix=True)["run"] == "nightly-20"
    t.restart()
    assert typed(t, "nightly-2")["closed"]
    with pytest.raises(RefusedError, match=r"several runs begin with `nightly`.*id nightly-1; .*id nightly-20$"):
        t.do(controls.close_run, "nightly", "me", prefix=True)
    assert not t.view("nightly-1")["closed"]


@pytest.mark.parametrize("prefix", ["", "%", "_", "R", "r\0", "r\ud800", "r1x"])
def test_what_begins_no_id_finds_nothing(timeline, prefix):
    start(t := timeline())
    with pytest.raises(RefusedError, match="there is no run"):
        typed(t, prefix)


def test_an_ambiguous_prefix_lists_only_a_few(timeline):
    t = timeline()
    for number in range(30):
        start(t, f"r{number:02}")
    with pytest.raises(RefusedError, match=r"and more$") as caught:
        typed(t, "r")
    assert str(caught.value).count(", id ") == 5


def test_commands_and_pages_take_a_prefix_and_a_route_only_if_it_is_asked_to(live):
    daemon = live("tasks: {job: {}}")
    for run in ("fix-a1", "fix-b2"):
        daemon.send("start", run, host="build-2", workdir="/srv/shop")
    assert "job on build-2 in shop  fix-a1" in daemon.cli("status").stdout
    assert "id fix-a1; task job; host build-2; folder shop" in daemon.cli("explain", "fix-a").stdout
    assert "id fix-a1" in daemon.cli("silence", "--run", "fix-a", "--for", "1h", "--reason", "x").stdout
    assert daemon.http.get("/runs/fix-b").headers["location"] == "/runs/fix-b2"
    assert "id fix-b2" in daemon.http.get("/runs/fix").text
    assert daemon.http.post("/v1/runs/fix-a/close").status_code == daemon.http.get("/v1/runs/fix-a").status_code == 404
    ambiguous = daemon.cli("close", "fix")
    assert ambiguous.returncode == 2 and "id fix-a1" in ambiguous.stderr
    assert daemon.cli("close", "fix-b").stdout.startswith("Closed job on build-2 in shop, id fix-b2")
