"""Who may call the workers' routes, and with how much."""

import json

import pytest

from tests.live import Live
from watchd import wire

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}, workers: {ci: worker-token}}
tasks: {job: {}}
"""
WHO = {"instance": "ab" * 8, "version": "1"}
HELLO = WHO | {"host": "ci-1", "release": "9", "offers": {}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    live = Live(tmp_path_factory.mktemp("routes"), CONFIG, token="operator-token")
    yield live.start()
    live.close()
    assert "Traceback" not in live.log.read_text() and "transaction_failed" not in live.log.read_text()


def post(daemon, route, body, token="worker-token", version="1"):
    headers = {"authorization": f"Bearer {token}", wire.FORMAT_HEADER: version}
    return daemon.http.post(f"/v1/worker/{route}", content=json.dumps(body), headers=headers)


@pytest.mark.parametrize("route", ["hello", "report", "poll"])
@pytest.mark.parametrize(("token", "status"), [("ingest-token", 403), ("operator-token", 401), ("other", 401)])
def test_only_a_workers_token_will_do(daemon, route, token, status):
    assert post(daemon, route, HELLO | {"items": []}, token).status_code == status


def test_without_auth_there_are_no_workers(live):
    assert post(live(), "hello", HELLO).status_code == 401


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/status", "/v1/approvals", "/v1/verdict?run=r1"])
def test_a_workers_token_reads_nothing_else(daemon, path):
    assert daemon.http.get(path, headers={"authorization": "Bearer worker-token"}).status_code in (401, 403)


def test_no_event_is_a_checks_result(daemon):
    event = {"run": "r1", "kind": "probe", "status": "pass"}
    assert (
        daemon.http.post("/v1/events", json=event, headers={"authorization": "Bearer ingest-token"}).status_code == 400
    )


@pytest.mark.parametrize(("version", "advice"), [("2", "upgrade the daemon"), ("0", "upgrade the worker")])
def test_another_wire_format_is_told_which_side_to_upgrade(daemon, version, advice):
    reply = post(daemon, "hello", {"all": "different"}, version=version)
    assert reply.status_code == 400 and advice in reply.json()["error"]


def test_a_later_release_may_add_fields_and_kinds(daemon):
    assert post(daemon, "hello", HELLO | {"new": 1, "offers": {"defaults": {"new": 1}}}).status_code == 200
    event = {"run": "later", "kind": "start", "new": 1}
    items = [("new", {}), ("evidence", {"sender": {"runtime": "native", "version": "1"}, "events": [event]})]
    report = WHO | {"items": [{"number": n, "kind": kind, "data": data} for n, (kind, data) in enumerate(items, 1)]}
    assert post(daemon, "report", report).status_code == 200
    assert daemon.view("later")["state"] == "starting"


@pytest.mark.parametrize(
    ("route", "limit"), [("hello", wire.MAX_HELLO), ("report", wire.MAX_REPORT), ("poll", wire.MAX_POLL)]
)
def test_a_body_past_its_limit_is_refused(daemon, route, limit):
    reply = post(daemon, route, HELLO | {"padding": "x" * limit})
    assert reply.status_code == 413 and f"{limit:,}" in reply.json()["error"]


@pytest.mark.parametrize(
    "offer",
    [
        {"workdir": "relative"},
        {"timings": {"window": -1}},
        {"match": {"labels": 5}},
        {"actions": {"failed": {"command": []}}},
        {"actions": {"failed": {"nudge": "{unknown}"}}},
        {"actions": {"unreachable": {"nudge": "Hello?"}}},
    ],
)
def test_a_task_that_no_config_could_give_is_refused(daemon, offer):
    assert post(daemon, "hello", HELLO | {"offers": {"tasks": {"job": offer}}}).status_code == 400


@pytest.mark.parametrize(
    "fields",
    [
        {"at": 1e300},
        {"due": -1e300},
        {"cost_usd": float("nan")},
        {"input_tokens": 10**400},
        {"args": "\0"},
        {"run": "\0"},
    ],
)
def test_an_odd_event_stops_neither_the_daemon_nor_those_after_it(daemon, fields):
    who = {"instance": f"{abs(hash(str(fields))):016x}", "version": "1"}
    post(daemon, "hello", HELLO | who)
    events = [{"run": "odd", "kind": kind} | fields for kind in ("usage", "wait", "tool")]
    batches = [[event] for event in events] + [[{"run": who["instance"], "kind": "start"}]]
    sender = {"runtime": "native", "version": "1"}
    evidence = [{"sender": sender, "events": batch} for batch in batches]
    items = [{"number": number, "kind": "evidence", "data": data} for number, data in enumerate(evidence, 1)]
    assert post(daemon, "report", who | {"items": items}).status_code == 200
    assert daemon.view(who["instance"])["state"] == "starting" and daemon.http.get("/v1/runs").is_success
