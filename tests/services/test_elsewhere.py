"""Services that a worker watches, and those that a runtime hosts."""

import pytest

from tests.openclaw.home import Home
from tests.services.test_life_and_death import BACK, DOWN, ON, PROBED, RESTART, SERVICE
from tests.tasks import RETRY, recovery
from tests.workers.remote import Remote
from watchd.orders import LookResult

AT_WORKER, ACTION = f"{SERVICE}@ci@ci-1", "workdir: /srv/a\n" + recovery(unreachable=RETRY)
GATEWAY = ON + "match: {runtime: openclaw}\n"


def kill(worker):
    worker.session.put(LookResult([], [("r1", 42, "gone")]), worker.now)
    worker.wait("20s")


def start(worker, run="r1"):
    worker.send("start", run, pid=42)


def test_the_key_works_in_a_workers_config_and_the_worker_restarts_it(timeline):
    worker = Remote(t := timeline("mode: recover\nstartup: 10s"), "always_on: true\n" + ACTION)
    start(worker)
    worker.send("claim")
    worker.wait("1m")
    kill(worker)
    assert (t.told(), t.state(AT_WORKER), worker.commands()) == ([DOWN], "unreachable", [["retry"]])
    worker.finish()
    start(worker, "r2")
    worker.wait("15s")
    assert t.told() == [DOWN, BACK]


def test_a_worker_restarts_only_what_its_own_config_calls_a_service(timeline):
    start(worker := Remote(t := timeline(ON + "mode: recover"), ACTION))
    kill(worker)
    assert (t.told(), worker.commands()) == ([DOWN, "incident.escalated"], [])
    assert "not `always_on` in the worker's config" in t.notices()[-1]["text"]


def test_each_worker_has_a_service_of_its_own_which_a_probe_alone_can_watch(timeline):
    t = timeline("startup: 10s")
    one, two = (Remote(t, f"always_on: true\nevery: 5s\n{PROBED}", host=host) for host in ("ci-1", "ci-2"))
    one.outcome = two.outcome = 1.0
    one.wait("15s", two)
    one.outcome = 0.0
    one.wait("30s", two)
    assert [(notice["type"], notice["run"]) for notice in t.notices()] == [(DOWN, AT_WORKER)]


def test_a_worker_that_is_cut_off_is_not_taken_for_a_dead_service(timeline):
    start(worker := Remote(t := timeline(ON + "heartbeat: 20s"), ACTION))
    t.wait("3m")
    assert (t.told(), t.verdict(AT_WORKER)) == (["worker.gone"], ("uncertain", "worker_gone"))
    worker.wait("15s")
    assert (t.told(), t.state(AT_WORKER)) == (["worker.gone"], "working")


def test_a_service_outlives_the_watchd_run_that_was_its_worker(timeline):
    start(Remote(t := timeline(ON), "window: 30s", single_run=True))
    t.wait("1m")
    assert t.told() == [DOWN]
    start(worker := Remote(t, "window: 30s", host="ci-2", single_run=True), "r2")
    worker.wait("15s")
    assert t.told() == [DOWN, BACK]


@pytest.mark.parametrize("keys", ["", "heartbeat: 5s\n", PROBED + "heartbeat: 5s\n"])
@pytest.mark.parametrize(("capture", "snapshot"), [("working", None), ("working", "end"), ("silent-tool", "mid")])
def test_a_gateway_is_one_service_with_or_without_sessions(timeline, keys, capture, snapshot):
    home = Home(timeline, capture, GATEWAY + RESTART + keys)
    if snapshot:
        home.show(snapshot)
    home.wait(90)
    t = home.t
    assert (t.told(), t.verdict(SERVICE)) == ([], ("working", "service_up"))
    home.gateway_up = t.reachable = False
    home.wait(30)
    assert (t.told(), t.verbs()) == ([DOWN], ["start"])
    t.finish()
    home.gateway_up = t.reachable = True
    home.wait(30)
    assert t.told() == [DOWN, BACK]


@pytest.mark.parametrize(("owner", "told"), [("ops", ["ops"]), ("lead", ["lead", "ops"])])
def test_a_session_of_another_task_tells_no_owner_twice_of_the_gateway(timeline, owner, told):
    home = Home(timeline, "silent-tool", GATEWAY)
    path = home.t.folder / "watchd.yaml"
    other = f"tasks:\n  other: {{match: {{runtime: openclaw}}, owner: {owner}, startup: 0s}}\n"
    path.write_text(path.read_text().replace("tasks:\n", other))
    home.t.restart()
    home.show("mid")
    home.gateway_up = home.t.reachable = False
    home.wait(30)
    assert [notice["owner"] for notice in home.t.notices(DOWN)] == told


@pytest.mark.parametrize(
    ("source", "keys", "warning"),
    [
        ("{}", "", "set `heartbeat` or `reachable`"),
        ("{}", "heartbeat: 1m", None),
        ("{}", "heartbeat: 1m, recovery: {unreachable: {command: [kill, '{pid}']}}, mode: recover", "has no {pid}"),
        ("{}", "match: {runtime: openclaw}", "nothing could show its death"),
        ("{gateway: 'http://127.0.0.1:9'}", "match: {runtime: openclaw}", None),
        (
            "{gateway: 'http://127.0.0.1:9'}",
            "match: {runtime: openclaw}, heartbeat: 1m",
            "does not miss its",
        ),
    ],
)
def test_check_warns_of_a_death_that_would_not_show(cli, tmp_path, source, keys, warning):
    (tmp_path / "watchd.yaml").write_text(f"""
        version: 1
        owners: {{ops: [{{webhook: "http://127.0.0.1:9/ops"}}]}}
        sources: {{openclaw: {source}}}
        tasks: {{job: {{always_on: true, owner: ops, {keys}}}}}
    """)
    output = cli("check", "-c", "watchd.yaml").output
    assert "always on: reported once" in output
    assert (warning in output) if warning else ("Warning" not in output)
