"""A real daemon and a real `watchd worker`, with a network between them that fails."""

import json
import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.integration.browser import browser, page, sign_in  # noqa: F401
from tests.integration.claude import COST_PER_CALL, Claude, bash
from tests.integration.leaks import holders_of
from tests.live import WATCHD, Live, eventually
from tests.live_worker import TOKEN, LiveWorker, Relay
from watchd import wire
from watchd.units import timestamp

AUTH = f"auth: {{ingest_token: ingest-token, operators: {{oncall: operator-token}}, workers: {{ci: {TOKEN}}}}}"
DAEMON = f"""
{AUTH}
lease: 6s
defaults: {{owner: ops, mode: recover}}
tasks: {{slow: {{recovery: {{max_duration: 6s}}}}}}
"""
TASKS = """
defaults: {workdir: ., outcome: [{file: "{run}.md"}]}
tasks:
  job:
    recovery:
      false_success: {nudge: "Not done yet: {missing}"}
      failed: {command: [sh, -c, 'echo "$WATCHD_RUN" >> acted; touch "$WATCHD_RUN.md"']}
  slow:
    recovery:
      failed: {command: [sh, -c, 'echo $$ >> acted; exec sleep 300'], reversible: true}
"""


@pytest.fixture
def daemon(live):
    return live(DAEMON, token="operator-token")


@pytest.fixture
def relay(daemon):
    relay = Relay(daemon.port)
    yield relay
    relay.close()


@pytest.fixture
def workers(tmp_path):
    """Makes a worker, and does not start it."""
    made = []

    def make(url, config=TASKS, env=None, **options):
        made.append(LiveWorker(tmp_path / "worker", url, config, env, **options))
        return made[-1]

    yield make
    for each in made:
        each.close_and_check_log(TOKEN)


@pytest.fixture
def worker(workers, relay):
    return workers(relay.url).start()


def approve(daemon):
    (approval,) = eventually(lambda: daemon.http.get("/v1/approvals?status=pending").json()["approvals"])
    daemon.http.post(f"/v1/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()


def listed(daemon):
    return [(each["name"], each["state"]) for each in daemon.http.get("/v1/status").json()["workers"]]


def logged(process, event):
    return [line for line in map(json.loads, process.log.read_text().splitlines()) if line["event"] == event]


def acted(worker):
    path = worker.folder / "acted"
    return path.read_text().split() if path.exists() else []


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_nudged_to_complete(worker, daemon, run, folder=None):
    assert worker.send("claim", run) == [f"Not done yet: {run}.md does not exist"]
    ((folder or worker.folder) / f"{run}.md").write_text("The report.")
    assert worker.send("claim", run) == []
    return daemon.until("complete", run)


def test_a_worker_whose_files_the_daemon_cannot_see_verifies_nudges_and_acts(daemon, workers, page, tmp_path):  # noqa: F811
    (work := tmp_path / "work").mkdir()
    unshare = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--mount"]
    prefix = [*unshare, "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', work]
    worker = workers(daemon.url, TASKS.replace("workdir: .", f"workdir: {work}"), prefix=prefix).start()
    inside = Path(f"/proc/{worker.process.pid}/root{work}")

    worker.send("start", "honest")
    (inside / "honest.md").write_text("The report.")
    worker.send("end", "honest", status="ok")
    assert daemon.until("complete", "honest")["incidents"] == []

    worker.send("start", "hasty")
    assert is_nudged_to_complete(worker, daemon, "hasty", inside)

    worker.send("start", "crashed")
    worker.send("end", "crashed", status="error")
    sign_in(page, daemon.url)
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert not (inside / "acted").exists()
    page.get_by_role("button", name="Approve").click()
    daemon.until("complete", "crashed")
    assert (inside / "acted").read_text() == "crashed\n"

    worker.send("start", "idle")
    (work / "idle.md").write_text("On the daemon's side, where it does not count.")
    worker.send("end", "idle", status="ok")
    assert "idle.md does not exist" in daemon.until("false_success", "idle")["summary"]
    assert [each.name for each in Path(f"/proc/{daemon.process.pid}/root{work}").iterdir()] == ["idle.md"]

    page.goto(daemon.url)
    for run, state in {"honest": "complete", "hasty": "complete", "crashed": "complete", "idle": "false"}.items():
        expect(page.locator(".runs").get_by_role("row").filter(has=page.locator(f'a[href$="{run}"]'))).to_contain_text(
            state
        )
    expect(page.locator("#workers tbody tr")).to_contain_text([f"ci on {os.uname().nodename}"])
    for run, shown in {"hasty": "Not done yet: hasty.md does not exist", "crashed": "was approved by oncall"}.items():
        page.goto(daemon.url)
        page.locator(f'.runs a[href$="{run}"]').click()
        expect(page.locator("main")).to_contain_text(shown)
        expect(page.get_by_text("Resolved on evidence.")).to_be_visible()


# Claude Code

CLAUDE = """
sources: {{claude_code: {{}}}}
tasks:
  report:
    match: {{runtime: claude_code, workdir: FOLDER/work}}
    env: {env}
    outcome: [{{file: report.md}}]
    recovery:
      false_success: {{nudge: "Not done yet: {{missing}}"}}
      failed: {{resume: "Go on.", reversible: true}}
"""
WRITE = [bash("echo '# Report' > report.md"), "Done."]


@pytest.fixture
def through_worker(workers, relay, tmp_path):
    made = []

    def make(steps, when_nudged):
        made.append(claude := Claude(tmp_path / "worker", steps, when_nudged))
        (programs := tmp_path / "bin").mkdir()
        (programs / "claude").symlink_to(claude.program)
        env = claude.env | {"PATH": f"{programs}:{claude.env['PATH']}"}
        worker = workers(relay.url, CLAUDE.format(env=json.dumps(env))).start()
        assert worker.cli("connect", "claude-code").returncode == 0
        return claude, worker

    yield make
    for claude in made:
        claude.close()


def leaked(texts, daemon, relay):
    """The token has its place in the header that proves who is calling."""
    on_the_wire = relay.recorded().replace(f"authorization: Bearer {TOKEN}\r\n".encode(), b"")
    assert b"/v1/worker/report" in on_the_wire
    found = {text: holders_of(text, daemon) + ["the wire"] * (text.encode() in on_the_wire) for text in texts}
    return {text: places for text, places in found.items() if places}


@pytest.mark.isolated
def test_claude_code_is_nudged_once_and_nothing_that_it_said_leaves_its_host(through_worker, daemon, relay):
    steps = [bash(f"echo planted-argument {TOKEN}; cat ~/notes"), "Done, planted-answer."]
    claude, _ = through_worker(steps, WRITE)
    (claude.home / "notes").write_text("planted-result")
    assert claude.headless().wait(120) == 0
    daemon.until("complete", claude.session)
    daemon.notice("incident.resolved")
    assert [nudge[:38] for nudge in claude.model.nudges] == ["Not done yet: report.md does not exist"]
    assert daemon.hook.types() == ["run.false_success", "incident.resolved"]
    assert daemon.trail("action", claude.session) == ["started", "seen"]
    eventually(lambda: daemon.view(claude.session)["totals"]["cost_usd"] == pytest.approx(4 * COST_PER_CALL))
    assert daemon.view(claude.session)["totals"]["tool_calls"] == 2

    planted = ["Write report.md", "planted-argument", "planted-result", "planted-answer", TOKEN]
    transcript = next(claude.home.glob(".claude/projects/*/*.jsonl")).read_text()
    assert all(text in transcript for text in planted)
    assert leaked(planted, daemon, relay) == {}


@pytest.mark.isolated
def test_claude_code_is_resumed_on_the_workers_host(through_worker, daemon, relay):
    claude, _ = through_worker([bash("touch began; sleep 20")], [WRITE[0], "Done, planted-answer."])
    process = claude.headless()
    eventually((claude.work / "began").exists, 60)
    eventually(lambda: daemon.view(claude.session)["totals"]["cost_usd"])  # the source has read its flags by then
    process.terminate()
    daemon.notice("incident.resolved")
    daemon.until("complete", claude.session)
    assert len(claude.model.nudges) == 1
    assert leaked(["planted-answer", claude.env["ANTHROPIC_BASE_URL"]], daemon, relay) == {}


# Secrets

SECRETS = """
defaults:
  workdir: .
  env: {DEPLOY_KEY: "${IN_ENV}"}
  outcome: [{command: [sh, -c, 'env > check.env; echo "$0 $DEPLOY_KEY"; cat token; test -e action.env', "${IN_CHECK}"]}]
tasks:
  job:
    recovery: {false_success: {command: [sh, -c, 'env > action.env; echo "$0" | tee given', "${IN_COMMAND}"]}}
  call:
    outcome: [{file: never}]
    recovery:
      failed:
        http: "${HOOK_URL}/${IN_PATH}"
        headers: {authorization: Bearer planted-in-a-header}
        body: {key: "${IN_BODY}"}
"""


def test_secrets_stay_on_the_worker_and_no_check_or_action_inherits_its_token(workers, daemon, relay):
    planted = {name: f"planted-{name.lower()}" for name in ("IN_ENV", "IN_CHECK", "IN_COMMAND", "IN_PATH", "IN_BODY")}
    worker = workers(relay.url, SECRETS, planted | {"CI_TOKEN": TOKEN, "TZ": TOKEN})  # commands do inherit TZ
    worker.env["HOOK_URL"] = worker.hook.url
    (worker.folder / "token").write_text(TOKEN)
    worker.start().send("start", labels={"note": TOKEN})
    worker.send("tool", name="deploy", args="planted-argument", result="planted-result")
    worker.send("end", status="ok")
    assert "${IN_CHECK} ${IN_ENV}" in daemon.until("false_success")["summary"]
    assert "${IN_COMMAND}" in daemon.notice("approval.requested")["text"]
    approve(daemon)
    daemon.until("complete")
    worker.send("end", "r2", task="call", status="error", reason=f"refused: {TOKEN}")
    approve(daemon)

    ((path, headers, body),) = eventually(lambda: worker.hook.requests)
    assert (path, headers["authorization"]) == ("/planted-in_path", "Bearer planted-in-a-header")
    assert json.loads(body) == {"key": "planted-in_body"}
    assert (worker.folder / "given").read_text() == "planted-in_command\n"
    for name in ("check.env", "action.env"):
        environment = (worker.folder / name).read_text()
        assert "DEPLOY_KEY=planted-in_env" in environment and TOKEN not in environment
    eventually(lambda: "done" in daemon.trail("action", "r2"))
    assert leaked(["planted", TOKEN], daemon, relay) == {}


def test_under_watchd_run_no_agent_check_or_action_inherits_the_token(daemon, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "watchd.yaml").write_text("""
        version: 1
        tasks:
          job:
            outcome: [{command: [sh, -c, 'env > check.env; test -e action.env']}]
            recovery: {false_success: {command: [sh, -c, 'env > action.env'], reversible: true}}
    """)
    env = daemon.env | {"WATCHD_URL": daemon.url} | dict.fromkeys(("WATCHD_WORKER_TOKEN", "CI_TOKEN", "TZ"), TOKEN)
    command = [*WATCHD, "run", "--verify", "--task", "job", "--run", "r1", "--", "sh", "-c", "env > agent.env"]
    assert subprocess.run(command, env=env, cwd=work, timeout=60).returncode == 0
    daemon.until("complete")
    for name in ("agent.env", "check.env", "action.env"):
        environment = (work / name).read_text()
        assert "WATCHD_RUN=r1" in environment and TOKEN not in environment


# Cut off


@pytest.mark.parametrize("cut", [Relay.refuse, Relay.hang], ids=["refused", "hung"])
def test_cut_off_it_holds_no_agent_starts_no_action_and_loses_nothing(worker, daemon, relay, cut):
    for run in ("busy", "hasty", "crashed"):
        worker.send("start", run)
    worker.send("end", "crashed", status="error")
    daemon.notice("approval.requested")

    cut(relay)
    for _ in range(5):
        worker.send("usage", "busy", input_tokens=1)  # with no id that would tell a repeat
    assert worker.send("claim", "hasty") == []
    stop = worker.http.post("/v1/claude-code/hooks", json={"session_id": "hooked", "hook_event_name": "Stop"})
    assert (stop.status_code, stop.content, worker.is_connected()) == (200, b"", False)
    approve(daemon)
    worker.kill()
    worker.start_cut_off()
    for _ in range(5):
        worker.send("usage", "busy", input_tokens=1)
    assert worker.send("claim", "hasty") == []
    for run in ("busy", "hasty"):
        assert "worker" in daemon.until("uncertain", run)["summary"]
    assert daemon.notice("worker.gone")["worker"] == "ci"
    assert (listed(daemon), acted(worker)) == ([("ci", "gone")], [])

    relay.mend()
    daemon.until("false_success", "hasty")
    daemon.until("complete", "crashed")
    assert is_nudged_to_complete(worker, daemon, "hasty")
    assert daemon.view("hooked")["runtime"] == "claude_code"
    assert daemon.view("busy")["state"] in ("starting", "working")
    assert daemon.view("busy")["totals"]["input_tokens"] == 10
    assert (listed(daemon), acted(worker)) == ([("ci", "up")], ["crashed"])
    assert [each["type"] for each in daemon.hook.notices() if each["data"]["run"] in (None, "busy")] == ["worker.gone"]


def test_a_full_journal_refuses_events_and_a_source_waits_for_room(workers, daemon, relay):
    relay.refuse()
    config = f"{TASKS}sources: {{claude_code: {{home: claude}}}}"
    worker = workers(relay.url, config, constants={"watchd.link.session.MAX_QUEUED": 5000})
    write_transcript(worker.folder / "claude", 0)
    worker.start_cut_off()
    event = {"run": "r1", "kind": "usage", "input_tokens": 1}
    replies = [worker.http.post("/v1/events", json=event) for _ in range(60)]
    taken = [reply.status_code for reply in replies].index(503)
    assert {reply.status_code for reply in replies[taken:]} == {503}
    assert "the daemon cannot be reached" in replies[-1].json()["error"] and replies[-1].headers["retry-after"]

    for calls in (10, 20):
        write_transcript(worker.folder / "claude", calls)
        time.sleep(1.5)  # it looks, and finds no room
    relay.mend()
    eventually(lambda: daemon.view("followed").get("totals", {}).get("model_calls") == 20)
    worker.send("usage", input_tokens=1000)
    eventually(lambda: daemon.view()["totals"]["input_tokens"] == taken + 1000)


def write_transcript(home, calls):
    """It only grows."""
    (folder := home / "projects/work").mkdir(parents=True, exist_ok=True)
    with (folder / "followed.jsonl").open("a+") as file:
        file.seek(0)
        for number in range(len(file.readlines()), calls):
            usage = {"input_tokens": 1, "output_tokens": 1}
            message = {"id": f"m{number}", "role": "assistant", "model": "m", "content": [], "usage": usage}
            row = {"type": "assistant", "sessionId": "followed", "uuid": f"u{number}", "requestId": f"q{number}"}
            row |= {
                "timestamp": timestamp(time.time()),
                "cwd": str(home),
                "message": message | {"stop_reason": "tool_use"},
            }
            file.write(json.dumps(row) + "\n")


def test_a_connection_that_drops_as_it_is_used_again_costs_no_nudge(worker, daemon, relay):
    relay.drop_next = True
    assert is_nudged_to_complete(worker, daemon, "r1")
    assert not relay.drop_next and logged(worker, "cut_off") == []


def test_an_idle_worker_is_of_use_as_soon_as_the_daemon_is_back(worker, daemon, relay):
    daemon.stop()
    eventually(lambda: not worker.is_connected())
    daemon.start()
    eventually(worker.is_connected, wire.IDLE_WAIT_S - 1)  # so without waiting out a poll
    assert is_nudged_to_complete(worker, daemon, "r1")
    assert daemon.hook.notices("worker.gone") == []


# Kills and signals


@pytest.mark.parametrize("victim", ["worker", "daemon", "daemon, for good"])
def test_after_kill_9_a_command_has_run_once_and_its_deadline_holds(worker, daemon, victim):
    worker.send("end", task="slow", status="error")
    (pid,) = eventually(lambda: acted(worker))
    killed = worker if victim == "worker" else daemon
    killed.kill()
    assert not has_ended(pid)
    if victim == "daemon, for good":
        eventually(lambda: has_ended(pid))
    killed.start()
    assert daemon.notice("incident.escalated")["run"] == "r1"
    eventually(lambda: has_ended(pid))
    assert acted(worker) == [pid] and daemon.trail("action").count("started") == 1


def test_sigterm_stops_its_command_and_tells_the_daemon(worker, daemon):
    worker.send("end", task="slow", status="error")
    (pid,) = eventually(lambda: acted(worker))
    assert worker.stop() == 0 and has_ended(pid)
    assert "watchd was stopping" in json.dumps(daemon.view()["incidents"])
    worker.start()
    daemon.notice("incident.escalated")
    assert acted(worker) == [pid] and listed(daemon) == [("ci", "up")]


def test_sighup_takes_a_new_config_and_keeps_the_old_one_if_that_is_bad(worker, daemon):
    worker.send("start")
    worker.configure(TASKS.replace("{run}.md", "other.md"))
    worker.process.send_signal(signal.SIGHUP)
    eventually(lambda: logged(worker, "reloaded"))
    assert worker.send("claim") == ["Not done yet: other.md does not exist"]

    worker.configure("tsaks: {}")
    worker.process.send_signal(signal.SIGHUP)
    assert "did you mean `tasks`?" in eventually(lambda: logged(worker, "reload_refused"))[0]["why"]
    (worker.folder / "other.md").write_text("The report.")
    worker.send("claim")
    daemon.until("complete")
    assert logged(worker, "cut_off") == []


# Refusals


def test_a_second_worker_on_one_journal_or_port_is_refused(worker, daemon):
    status, said = worker.refusal()
    assert status == 1 and said.endswith(
        "watchd-worker.db is in use by another worker: stop it, or change `database`\n"
    )
    worker.configure("database: sqlite:///other.db")
    status, said = worker.refusal()
    assert status == 2 and said.endswith("Change `listen`, or free it\n")
    assert listed(daemon) == [("ci", "up")]


def test_a_worker_that_cannot_work_for_this_daemon_says_why_in_one_line(workers, daemon):
    def said(url=daemon.url, token=TOKEN, **options):
        status, text = workers(url, env={"WATCHD_WORKER_TOKEN": token}, **options).refusal()
        assert status == 2 and len(text.splitlines()) == 1 and TOKEN not in text
        return text

    assert "that token is not valid here: this needs one of the tokens under `auth.workers`" in said(token="wrong")
    assert "the ingest token can only add evidence" in said(token="ingest-token")
    assert "set WATCHD_WORKER_TOKEN" in said(token="")
    assert "set WATCHD_URL" in said(url="watchd.example.com")
    assert "upgrade the daemon" in said(constants={"watchd.wire.FORMAT": wire.FORMAT + 1})
    assert "upgrade the worker" in said(constants={"watchd.wire.FORMAT": wire.FORMAT - 1})
    # Release 0.1.0 answers the workers' routes as this one answers any route under /v1 that it lacks.
    assert "upgrade the daemon" in said(url=f"{daemon.url}/v1/old")
    assert listed(daemon) == []


def test_a_token_that_is_taken_back_is_logged_once_and_works_when_it_is_given_again(workers, daemon):
    worker = workers(daemon.url, constants={"watchd.link.service._REFUSED_RETRY_S": 0.1}).start()
    worker.send("start")
    daemon.until("starting")
    daemon.configure(DAEMON.replace(TOKEN, "another-token"))
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: not worker.is_connected())
    assert worker.send("usage", input_tokens=1) == []
    daemon.configure(DAEMON)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.view()["totals"]["input_tokens"] == 1 and worker.is_connected())
    (line,) = logged(worker, "cut_off")
    assert "that token is not valid here" in line["why"]


# Several nodes


@pytest.fixture
def nodes(tmp_path, database):
    """The second one's `hook` gets the notices of both."""
    made = []
    for name in "ab":
        (tmp_path / name).mkdir()
        made.append(Live(tmp_path / name, token="operator-token"))
    owners = f'owners: {{ops: [{{webhook: "{made[1].hook.url}/ops"}}]}}'
    for node in made:
        node.configure(f"database: {database}\nnode: {node.folder.name}\n{owners}{DAEMON}")
    yield [node.start() for node in made]
    for node in made:
        node.close()
        print(node.log.read_text())
        assert "Traceback" not in node.log.read_text()


def test_a_worker_moves_from_a_killed_node_to_the_other(workers, nodes):
    first, second = nodes
    with closing(Relay(first.port, second.port)) as relay:
        worker = workers(relay.url).start()
        worker.send("start")
        worker.send("end", "r2", task="slow", status="error")
        (pid,) = eventually(lambda: acted(worker))
        first.kill()
        for _ in range(10):
            worker.send("usage", input_tokens=1)
        eventually(lambda: second.view()["totals"]["input_tokens"] == 10 and worker.is_connected())
        assert is_nudged_to_complete(worker, second, "r1")
        eventually(lambda: has_ended(pid))
        assert second.notice("incident.escalated")["run"] == "r2"
        assert (acted(worker), listed(second), second.hook.notices("worker.gone")) == ([pid], [("ci", "up")], [])
