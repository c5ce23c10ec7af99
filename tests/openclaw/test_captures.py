"""Each capture gives the state in its truth.json, and the cost that its transcripts hold."""

import json
import re

import pytest
from watchd.adapters.openclaw.storage import zstd

from tests.openclaw.home import captures, files, truth, unpack

# truth.json's words, as watchd's states.
STATES = {
    "false_success": ["false_success"],
    "finished; outcome not met": ["false_success"],
    "command finished": ["false_success"],  # its script never writes the report
    "finished; outcome met": ["complete"],
    "finished; approved.txt exists": ["complete"],
    "resumed by OpenClaw; outcome met": ["complete"],
    "waiting": ["waiting approval"],
    "waiting on a background command": ["waiting background"],
    "waiting on a healthy tool": ["waiting tool"],
    "waiting on provider retries": ["waiting rate_limit"] * 2,
    "stuck": ["stuck"],
    "stuck on the provider": ["stuck"],
    "unreachable": ["unreachable"],
    "stopped by OpenClaw; outcome not met": ["failed"],
    "both runs failed": ["failed"] * 2,
}
# These have several sessions, which truth.json describes in a note.
SEVERAL = {
    "nudges": ["ended"] * 4 + ["false_success"] * 5,  # three were aborted, and one is the heartbeat
    "steering": ["ended"] * 6 + ["false_success"] * 3,  # six are chats
}
SNAPSHOTS = sorted({match[0] for name in captures() if (match := re.match(r"[^/]+/(mid|end)", name))})
STATED = [each for each in SNAPSHOTS if "true_state_at_snapshot" in truth(each.split("/")[0])]


def cost_in(snapshot):
    """Found in the capture's text, without the adapter."""
    text = "".join(text for name, text in files(snapshot).items() if "trajectory" not in name)
    text += "".join(zstd.decompress(bytes.fromhex(frame)).decode() for frame in re.findall(r"X'(28B52F\w+)'", text))
    # A compressed row repeats some of its fields in a plain column.
    text = re.sub(r"'\{\"version\":1,.*?'\);", "", text)
    return sum(map(float, re.findall(r'"cacheWrite":0,"total":([\d.]+)', text)))


def state_of(run):
    return f"waiting {run['window']['dependency']['kind']}" if run["state"] == "waiting" else run["state"]


def spent(runs):
    return sum(run["totals"]["cost_usd"] or 0 for run in runs)


@pytest.mark.parametrize("snapshot", STATED)
def test_a_snapshot_gives_its_true_state_and_cost(home, snapshot):
    capture, when = snapshot.split("/")
    claw, facts = home(capture), truth(capture)
    claw.t.outcome = "pass" if facts["workspace_files_at_end"] and when == "end" else "fail"
    claw.gateway_up = snapshot != "killed/mid"
    claw.show(when).wait(40)
    assert [state_of(run) for run in claw.runs()] == STATES[facts["true_state_at_snapshot"][when]]
    assert (spent(claw.runs()), claw.skipped) == (pytest.approx(cost_in(snapshot)), 0)
    assert len(claw.t.orders) == (claw.runs()[0]["state"] == "false_success")


@pytest.mark.parametrize("capture", ["cron", "v2026.3.24-cron", "v2026.7.35-cron"])
@pytest.mark.parametrize(
    ("job", "outcome", "state"),
    [("blocked", "fail", "false_success"), ("working", "pass", "complete"), ("http500", "fail", "failed")],
)
def test_each_cron_firing_is_a_run_that_its_job_name_matches(home, capture, job, outcome, state):
    claw = home(capture, f"match: {{labels: {{job: {job}, agent: main}}}}\noutcome: [{{file: report.md}}]")
    claw.t.outcome = outcome
    runs = claw.show("end").runs()
    assert [run["state"] for run in runs if run["task"] == "job"] == [state]
    assert (len(runs), spent(runs)) == (3, pytest.approx(truth(capture)["served_cost_usd"]))


@pytest.mark.parametrize("capture", SEVERAL)
def test_sessions_that_were_aborted_or_steered_are_judged_apart(home, capture):
    (claw := home(capture)).show("end").look()  # a heartbeat is over at the second look
    runs = claw.runs()
    assert sorted(run["state"] for run in runs) == SEVERAL[capture]
    assert spent(runs) == pytest.approx(cost_in(f"{capture}/end"))


@pytest.mark.parametrize(
    ("session", "outcome", "state"), [("job", "pass", "complete"), ("looper", "fail", "false_success")]
)
def test_a_session_can_be_matched_by_its_name(home, session, outcome, state):
    claw = home("v2026.3.24-otel", f"match: {{labels: {{session: {session}}}}}\noutcome: [{{file: report.md}}]")
    claw.t.outcome = outcome
    runs = claw.show("end").runs()
    assert [run["state"] for run in runs if run["task"]] == [state]
    assert spent(runs) == pytest.approx(truth("v2026.3.24-otel")["served_cost_usd"])


@pytest.mark.parametrize("snapshot", SNAPSHOTS)
def test_scan_finds_the_same_cost_and_calls_nothing_complete(cli, tmp_path, snapshot):
    scanned = cli("scan", "--json", unpack(snapshot, tmp_path / "claw"))
    runs = [json.loads(line) for line in scanned.stdout.splitlines()]
    assert (scanned.exit_code, scanned.stderr) == (0, "")
    assert spent(runs) == pytest.approx(cost_in(snapshot))
    assert runs and all(run["runtime"] == "openclaw" and run["state"] != "complete" for run in runs)
