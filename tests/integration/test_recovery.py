"""The promises of recovery, against a real daemon process with real commands."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.integration.leaks import holders_of
from tests.live import eventually

AUTH = "auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}\n"


def job(script, keys="reversible: true", limits="", more=""):
    return f"""{more}
tasks:
  job:
    owner: ops
    mode: recover
    workdir: .
    outcome: [{{file: out.md}}]
    recovery:
      failed: {{command: [sh, -c, "echo >> ran; {script}"], undo: [sh, -c, "echo >> undone"], {keys}}}
      {limits}
"""


def count(daemon, name):
    path = daemon.folder / name
    return path.read_text().count("\n") if path.exists() else 0


def lives(daemon, name):
    try:
        return psutil.Process(int((daemon.folder / name).read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_destructive_action_runs_only_after_a_valid_post_and_once_when_approvals_race(live):
    daemon = live(job("touch out.md", keys="", more=AUTH), token="operator-token")
    daemon.send("end", status="error")
    approval = daemon.notice("approval.requested")["approval"]
    route, approve = f"{daemon.url}/v1/approvals/{approval['id']}", {"decision": "approve"}

    with httpx.Client(trust_env=False, verify=False) as anyone:

        def post(token, body=approve, url=route):
            return anyone.post(
                url, json=body, headers={"authorization": f"Bearer {token}"} if token else {}
            ).status_code

        page = anyone.get(approval["url"] + "&decision=approve")
        assert (page.status_code, anyone.head(approval["url"]).status_code) == (200, 200)
        assert "touch out.md" in page.text and "out.md does not exist" in page.text
        assert daemon.http.get(route, params=approve).status_code == 405
        assert [post(token) for token in (None, "wrong", "ingest-token")] == [401, 401, 403]
        assert post(approval["token"], url=f"{daemon.url}/v1/approvals/another") == 401
        assert post(approval["token"], {"decision": "maybe"}) == 400
        assert anyone.post(approval["url"].split("?")[0], data=approve | {"token": "ingest-token"}).status_code == 403
        assert daemon.http.get("/v1/approvals").json()["approvals"][0]["status"] == "pending"
        assert count(daemon, "ran") == 0

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(post, [approval["token"], "operator-token"] * 4)) == [200] + [409] * 7
    daemon.notice("incident.resolved")
    assert (count(daemon, "ran"), count(daemon, "undone"), daemon.view()["state"]) == (1, 0, "complete")
    elsewhere = [path.read_bytes() for path in daemon.folder.glob("watchd.*")] + [json.dumps(daemon.view()).encode()]
    assert not any(approval["token"].encode() in content for content in elsewhere)


def test_with_no_auth_a_decision_still_takes_a_token_which_the_command_finds(live):
    daemon = live(job("true", keys=""))
    daemon.send("end", status="error")
    name = daemon.notice("approval.requested")["approval"]["id"]
    assert daemon.http.post(f"/v1/approvals/{name}", json={"decision": "approve"}).status_code == 401
    assert f"watchd approve {name}" in daemon.cli("status").stdout
    assert daemon.cli("deny", name).returncode == 0
    again = daemon.cli("approve", name)
    assert (again.returncode, "denied (by local" in again.stderr) == (1, True)
    assert (daemon.notice("incident.escalated")["escalation"], count(daemon, "ran")) == ("approval_denied", 0)


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_kill_9_never_leads_to_a_second_execution_and_the_owner_still_hears(live, when):
    daemon = live(job("until [ -e go ]; do sleep 0.1; done"))
    daemon.hook.status = 503
    if when != "during":
        (daemon.folder / "go").touch()
    daemon.send("end", status="error")
    eventually(
        {
            "before": lambda: daemon.trail("decision"),
            "during": lambda: count(daemon, "ran"),
            "after": lambda: "done" in daemon.trail("undo"),
        }[when]
    )
    daemon.kill()
    daemon.hook.requests.clear()
    daemon.hook.status = 200
    daemon.start()
    (daemon.folder / "go").touch()
    eventually(lambda: sorted(daemon.hook.types()) == ["incident.escalated", "run.failed"])
    assert (count(daemon, "ran"), count(daemon, "undone")) == (1, int(when != "during"))
    assert (daemon.view()["incident"]["action"]["result"] == "unknown") == (when == "during")


def test_a_command_left_by_a_crash_is_still_stopped_at_its_deadline(live):
    daemon = live(job("echo $$ > parent; sleep 1; echo >> settled; sleep 600", limits="max_duration: 6s"))
    daemon.send("end", status="error")
    eventually(lambda: count(daemon, "settled"))
    daemon.kill()
    daemon.start().notice("incident.escalated")
    assert (lives(daemon, "parent"), count(daemon, "ran"), count(daemon, "undone")) == (False, 1, 0)


def test_exit_0_is_not_recovery_and_a_restart_then_adds_nothing(live):
    daemon = live(job("true"))
    daemon.send("end", status="error")
    assert "exit 0" in daemon.notice("incident.escalated")["text"]
    assert daemon.stop() == 0
    daemon.start().send("end", status="error")
    daemon.send("end", run="witness", status="error")
    eventually(lambda: len(daemon.hook.notices("incident.escalated")) == 2)
    bodies = [json.loads(body) for _, _, body in daemon.hook.requests]
    assert [body["type"] for body in bodies if body["data"]["run"] == "r1"] == ["run.failed", "incident.escalated"]
    assert count(daemon, "ran") == 2
    explained = daemon.cli("explain", "r1").stdout
    assert all(stage in explained for stage in ("verdict", "decision", "action", "recheck", "undo", "escalation"))


@pytest.mark.parametrize(("limit", "keys"), [("time_limit", "max_duration: 2s"), ("cost_limit", "max_cost_usd: 1")])
def test_an_action_past_its_limit_is_stopped_with_its_children_and_then_undone(live, limit, keys):
    stubborn = "trap '' TERM; sleep 600 & echo $! > child; setsid sleep 600 & echo $! > runaway; echo $$ > parent; wait"
    daemon = live(job(stubborn, limits=keys))
    daemon.send("end", status="error")
    eventually(lambda: count(daemon, "parent"))
    daemon.send("usage", cost_usd=1.5)
    assert daemon.notice("incident.escalated")["escalation"] == limit
    assert not any(lives(daemon, name) for name in ("parent", "child", "runaway"))
    codes = daemon.trail()
    assert codes[codes.index(limit) :][:5] == [limit, "stopped", limit, "started", "done"]
    assert (count(daemon, "ran"), count(daemon, "undone")) == (1, 1)


def test_a_clean_stop_leaves_no_action_running(live):
    daemon = live(job("echo $$ > parent; sleep 600"))
    daemon.send("end", status="error")
    eventually(lambda: count(daemon, "parent"))
    assert (daemon.stop(signal.SIGTERM), lives(daemon, "parent")) == (0, False)
    assert "watchd was stopping" in daemon.start().notice("incident.escalated")["text"]


def test_200_runs_failing_together_cause_a_digest_and_no_action(live):
    daemon = live(job("true", limits="max_per_day: 1000"))
    for number in range(200):
        daemon.send("end", run=f"r{number}", status="error")
    assert daemon.notice("digest")["count"] == 180
    types = daemon.hook.types()
    types.remove("brake.on")  # once, wherever among the failures
    assert (types, count(daemon, "ran")) == (["run.failed"] * 20 + ["digest"], 0)
    assert "The brake is on" in daemon.cli("status").stdout


def test_a_command_gets_no_secret_of_watchds_and_may_print_without_limit(live):
    script = "env > env; yes flood | head -n 1000000"
    config = job(script, more='auth: {operators: {oncall: "${OPERATOR}"}}\ndefaults: {env: {GIVEN: "${FOR_JOB}"}}')
    secrets = {"OPERATOR": "operator-token", "UNRELATED_KEY": "unrelated-secret", "FOR_JOB": "job-secret"}
    daemon = live(config, env=secrets, token="operator-token")
    daemon.send("end", status="error")
    daemon.notice("incident.escalated")
    env = (daemon.folder / "env").read_text()
    assert [value for value in secrets.values() if value in env] == ["job-secret"]
    assert daemon.view()["incident"]["action"]["detail"] == "exit 0"


@pytest.mark.parametrize("ending", ["exit 0", "exit 3", "sleep 60"])
def test_what_a_command_or_its_undo_prints_is_kept_nowhere(live, tmp_path, ending):
    (tmp_path / "reply").write_text("the merger is on Friday\n")
    say = "cat reply; cat reply >&2"
    daemon = live(
        job(f"{say}; {ending}", limits="max_duration: 2s").replace("echo >> undone", f"{say}; echo >> undone")
    )
    daemon.send("end", status="error")
    daemon.notice("incident.escalated")
    assert (count(daemon, "ran"), count(daemon, "undone")) == (1, 1)
    assert holders_of("merger", daemon) == []


def test_an_http_action_is_sent_once_after_approval_with_its_values_as_text(live):
    action = '{http: "HOOK/jobs/{run}/retry", headers: {X-Key: k}, body: {why: "{missing}"}}'
    daemon = live(f"tasks: {{job: {{owner: ops, mode: recover, window: 1s, recovery: {{failed: {action}}}}}}}")
    daemon.send("end", run="a/b?c", status="error", reason='said "no"')
    assert daemon.cli("approve", daemon.notice("approval.requested")["approval"]["id"]).returncode == 0
    daemon.notice("incident.escalated")
    ((path, headers, body),) = [request for request in daemon.hook.requests if request[0] != "/ops"]
    assert (path, headers["x-key"], json.loads(body)) == ("/jobs/a%2Fb%3Fc/retry", "k", {"why": 'said "no"'})
