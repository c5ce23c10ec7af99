"""The routes, against one real daemon process."""

import gzip
import json
import subprocess
import sys
import zlib

import pytest

from tests.live import Live
from watchd.web.intake import zstd

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}
tasks:
  job: {match: {workdir: FOLDER/work}, outcome: [{file: out.md}]}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    live = Live(tmp_path_factory.mktemp("http"), CONFIG, token="operator-token")
    (live.folder / "work").mkdir()
    yield live.start()
    live.close()
    assert "Traceback" not in live.log.read_text()


def events(run):
    return [{"run": run, "kind": "start"}, {"run": run, "kind": "usage", "cost_usd": 0.5, "input_tokens": 10}]


def ndjson(items, end="\n"):
    return "".join(json.dumps(item) + end for item in items)


def in_frames(items):
    body = b"".join(zstd.compress(ndjson([item]).encode()) for item in items)
    return iter([body[:9], body[9:]])


@pytest.mark.parametrize(
    ("name", "encode", "headers"),
    [
        ("array", lambda items: json.dumps(items, indent=2).encode(), {}),
        ("ndjson", lambda items: ndjson(items).encode(), {}),
        ("notepad", lambda items: ndjson(items, "\r\n\r\n").encode("utf-8-sig"), {}),
        ("powershell", lambda items: ndjson(items, "\r\n").encode("utf-16"), {}),
        ("typed", lambda items: ndjson(items).replace("usage", " Usage").replace("0.5", '"0.5"').encode(), {}),
        ("gzip", lambda items: gzip.compress(ndjson(items).encode()), {"content-encoding": "gzip"}),
        ("zlib", lambda items: zlib.compress(ndjson(items).encode()), {"content-encoding": "zlib"}),
        ("zstd", lambda items: zstd.compress(ndjson(items).encode()), {"content-encoding": "zstd"}),
        ("frames", in_frames, {"content-encoding": "zstd"}),
    ],
)
def test_events_are_taken_however_they_were_saved(daemon, name, encode, headers):
    reply = daemon.http.post("/v1/events", content=encode(events(name)), headers=headers)
    assert (reply.json(), daemon.view(name)["totals"]["cost_usd"]) == ({"accepted": 2, "nudges": []}, 0.5)


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ('{"kind": "start"}', "run"),
        ('{"run": "bad", "kind": "finished"}', "kind"),
        ('{"run": "bad\\u001b[2J", "kind": "start"}', "run"),
        ('{"run": "bad", "kind": "progress"}', "value"),
        ('{"run": "bad", "kind": "progress", "value": NaN}', "value"),
        ('{"run": "bad", "kind": "usage", "cost_usd": -1}', "cost_usd"),
        ('{"run": "bad", "kind": "usage", "costusd": 1}', "costusd"),
        ('{"run": "bad", "kind": "start", "at": "2026-12-25 10:00"}', "at"),
        ('{"run": "bad", "kind": "wait", "due": 5}', "due"),
        ('{"run": "bad", "kind": "end", "ok": false}', "ok"),
        ('{"run": "bad", "kind": "tool", "name": "a", "status": "error"}', "status"),
        ('{"run": "bad", "kind": ', None),
        ("5", None),
        pytest.param("[" * 100_000, None, id="nested"),
    ],
)
def test_a_bad_event_gets_400_with_its_position_and_field_and_nothing_is_stored(daemon, bad, field):
    reply = daemon.http.post("/v1/events", content=ndjson(events("bad")) + bad)
    assert (reply.status_code, reply.json()["position"], reply.json()["field"]) == (400, 3, field)
    assert "line 3" in reply.json()["error"]
    assert daemon.http.get("/v1/runs/bad").status_code == 404


@pytest.mark.parametrize("streams", [1, 65])
@pytest.mark.parametrize(("encoding", "library"), [("gzip", gzip), ("zlib", zlib), ("zstd", zstd)])
def test_a_body_that_inflates_past_the_limit_gets_413(daemon, encoding, library, streams):
    bomb = library.compress(b" " * ((65 << 20) // streams), 1) * streams
    assert daemon.http.post("/v1/events", content=bomb, headers={"content-encoding": encoding}).status_code == 413


@pytest.mark.parametrize(("encoding", "library"), [("gzip", gzip), ("zstd", zstd)])
def test_a_damaged_compressed_body_gets_400_and_nothing_is_stored(daemon, encoding, library):
    whole = library.compress(ndjson(events("damaged")).encode())
    for body in (b"", b"not compressed", whole[:-1], whole + b"and more", whole + library.compress(b"") * 1000):
        assert daemon.http.post("/v1/events", content=body, headers={"content-encoding": encoding}).status_code == 400
    assert daemon.http.get("/v1/runs/damaged").status_code == 404


def test_a_zstd_frame_may_not_ask_for_more_memory_than_a_body_may_take(daemon):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 27})
    body = packer.compress(ndjson(events("window")).encode()) + packer.flush()
    reply = daemon.http.post("/v1/events", content=body, headers={"content-encoding": "zstd"})
    assert (reply.status_code, "memory" in reply.text) == (400, True)


def test_an_unknown_encoding_gets_415_and_the_known_ones(daemon):
    reply = daemon.http.post("/v1/events", content=b"{}", headers={"content-encoding": "br"})
    assert (reply.status_code, "gzip, deflate, zlib, zstd" in reply.text) == (415, True)


@pytest.mark.parametrize(
    ("method", "path", "statuses"),
    [
        ("POST", "/v1/events", [401, 401, 200]),
        ("POST", "/v1/logs", [401, 401, 200]),
        ("POST", "/v1/claude-code/hooks", [401, 401, 400]),
        ("GET", "/v1/runs", [401, 401, 403]),
        ("GET", "/v1/approvals", [401, 401, 403]),
        ("POST", "/v1/pause", [401, 401, 403]),
        ("POST", "/v1/silences", [401, 401, 403]),
        ("POST", "/v1/runs/r1/close", [401, 401, 403]),
        ("GET", "/healthz", [200, 200, 200]),
    ],
)
def test_the_ingest_token_adds_evidence_and_nothing_else(daemon, method, path, statuses):
    tokens = ["", "Bearer wrong", "Bearer ingest-token"]
    assert [
        daemon.http.request(method, path, headers={"authorization": each}).status_code for each in tokens
    ] == statuses


def test_runs_are_listed_by_state_a_page_at_a_time(daemon):
    names = [f"team/page {number}" for number in range(5)]
    daemon.http.post("/v1/events", json=[{"run": name, "kind": "wait"} for name in names])
    found, cursor = [], ""
    while cursor is not None:
        page = daemon.http.get("/v1/runs", params={"state": "waiting", "limit": 2, "cursor": cursor}).json()
        found, cursor = [*found, *(run["run"] for run in page["runs"])], page["next"]
    assert found == names
    assert daemon.view(names[0])["history"][0]["state"] == "waiting"
    assert daemon.http.get("/v1/runs?state=stuk").status_code == 400


def test_a_directory_that_links_out_of_the_match_is_not_used(daemon):
    (daemon.folder / "work/link").symlink_to(daemon.folder)
    daemon.send("start", run="linked", workdir=f"{daemon.folder}/work/link")
    assert daemon.view("linked")["task"] is None


def test_another_hosts_pid_and_directory_count_for_nothing(daemon):
    daemon.send("start", run="far", workdir=f"{daemon.folder}/work", host="elsewhere", pid=1)
    assert daemon.view("far")["window"]["signals"]["reachability"]["source"] == "events"
    daemon.send("claim", run="far")
    assert "the run is on the host elsewhere" in daemon.until("uncertain", "far")["summary"]


def test_a_real_process_is_watched(daemon):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as agent:
        daemon.send("start", run="mortal", pid=agent.pid)
        agent.kill()
    assert daemon.until("unreachable", "mortal")["window"]["down_reason"] == "process_gone"


def test_a_second_daemon_on_the_same_database_is_refused(daemon):
    second = daemon.cli("serve")
    assert (second.returncode, "in use by another watchd" in second.stderr) == (1, True)
    assert (daemon.folder / "watchd.db").stat().st_mode & 0o777 == 0o600


def test_without_auth_web_pages_and_proxies_are_refused_and_what_was_acknowledged_survives_kill_9(live):
    daemon = live()
    for headers in ({"origin": "http://evil.example"}, {"host": "evil.example"}, {"x-forwarded-for": "192.0.2.1"}):
        assert daemon.http.post("/v1/pause", headers=headers).status_code == 403
    daemon.send("usage", cost_usd=1)
    daemon.kill()
    assert daemon.start().view()["totals"]["cost_usd"] == 1
