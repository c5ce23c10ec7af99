import json

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from watchd.cli.remote import Remote
from watchd.engine import queries

MINE = "{name: mine, version: 1, extends: default}"


@pytest.fixture
def export(timeline, tmp_path):
    """Of a run that looped, under a policy that has since been replaced."""
    (tmp_path / "mine.yaml").write_text(MINE)
    t = timeline("window: 90s\npolicy: mine.yaml")
    t.repeat("2m")
    (tmp_path / "mine.yaml").unlink()
    t.restart("window: 90s")
    return t.read(queries.show_run, "r1", traces=True)


@pytest.fixture
def replay(cli, tmp_path):
    def run(export, *options):
        (tmp_path / "r1.json").write_text(json.dumps(export, indent=1), "utf-8-sig", newline="\r\n")
        return cli("explain", "--replay", "r1.json", *options)

    return run


def test_a_run_is_explained_and_exported_with_nothing_private_and_replays_without_the_daemon(live, cli, tmp_path):
    daemon = live("tasks: {job: {match: {workdir: FOLDER}, outcome: [{file: out.md}]}}")
    daemon.send("start", workdir=str(tmp_path))
    daemon.send("tool", name="edit", args="private words", result="private words")
    daemon.send("wait", reason="ask ann@example.com for token=abcdef123456")
    daemon.send("resume")
    daemon.send("claim")
    daemon.until("false_success")
    words = " ".join(cli("explain", "r1").stdout.split())
    assert "out.md does not exist" in words and "&&" not in words and "--rules" in words
    with_rules = " ".join(cli("explain", "r1", "--rules").stdout.split())
    assert "outcome_failed holds claimed && outcome == 'fail'" in with_rules
    exported = cli("explain", "r1", "--json").stdout
    assert not [text for text in ("private words", "ann@", "abcdef123456", str(tmp_path)) if text in exported]
    daemon.stop()
    (tmp_path / "r1.json").write_text(exported)
    assert cli("explain", "--replay", "r1.json").exit_code == 0


def test_a_trace_holds_what_its_verdict_came_from(export):
    trace = export["traces"][-1]
    assert trace["rules"][-2:] == [
        {"reason": "not_monotonic", "holds": False},
        {"reason": "no_progress", "holds": True},
    ]
    assert trace["window"]["signals"]["progress"] == {"source": "tool steps", "age_s": 90}
    assert (len(trace["versions"]), list(trace["stage_ms"])) == (4, ["window", "policy"])


def test_an_export_replays_under_the_policy_of_its_day(export, replay):
    result = replay(export)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "3 of 3 verdicts replay as they were recorded.")


def test_a_verdict_that_its_window_does_not_give_fails_the_replay(export, replay):
    export["traces"][-1]["window"]["progress_delta"] = 2
    result = replay(export, "--json")
    assert (result.exit_code, json.loads(result.stdout.splitlines()[-1])["replayed"]["state"]) == (1, "working")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"schema": 2}, "schema version 2, and this watchd reads only version 1"),
        ({"traces": [{"schema": 7}]}, "schema version 7"),
        ({"traces": [3]}, "traces.0"),
        ({"policies": {}}, "is not in the file"),
    ],
)
def test_an_unknown_version_or_a_damaged_export_is_refused(export, replay, damage, message):
    result = replay(export | damage)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_trace_with_a_damaged_time_is_refused(export, replay):
    result = replay(export | {"traces": [export["traces"][0] | {"at": "soon"}]}, "--otlp")
    assert (result.exit_code, "not a time" in result.stderr) == (2, True)


def test_traces_become_valid_spans(export, replay):
    request = json_format.Parse(replay(export, "--otlp").stdout, ExportTraceServiceRequest())
    spans = request.resource_spans[0].scope_spans[0].spans
    verdict, window, policy = spans[-3:]
    assert {each.key: each.value.string_value for each in verdict.attributes}["watchd.verdict.state"] == "stuck"
    assert window.parent_span_id == policy.parent_span_id == verdict.span_id
    assert len({span.span_id for span in spans}) == 9


def test_a_run_of_a_newer_daemon_is_explained_though_its_windows_hold_more(export, cli, monkeypatch):
    export["traces"][0]["window"]["added_later"] = True
    monkeypatch.setattr(Remote, "call", lambda *_: export)
    assert "is stuck" in cli("explain", "r1").stdout
    assert json.loads(cli("explain", "r1", "--json").stdout)["traces"][0]["window"]["added_later"]


@pytest.mark.parametrize(
    ("config", "start", "why"),
    [
        ("match: {workdir: /srv/blog}", {"workdir": "/srv/blog"}, None),
        ("match: {workdir: /srv/blog}", {"task": "jbo"}, "The task that it names does not exist."),
        ("window: 90s", {"task": None}, "It names no task, and no task has a `match`."),
        ("match: {runtime: codex}", {}, "It does not satisfy `match.runtime` of the task job."),
        ("match: {interactive: true}", {}, "It does not satisfy `match.interactive` of the task job."),
        (
            "match: {host: ci-1, labels: {team: docs, tier: one}}",
            {"task": None, "host": "ci-2", "labels": {"team": "docs"}},
            "It does not satisfy `match.host` or `match.labels.tier` of the task job.",
        ),
    ],
)
def test_a_run_with_no_task_has_the_reason(timeline, config, start, why):
    t = timeline(config)
    t.send("start", **start)
    assert t.read(queries.show_run, "r1")["why_no_task"] == why


def test_a_run_with_no_task_is_told_of_the_nearest_tasks_first(live, cli, tmp_path):
    far = "".join(f"far{n}: {{match: {{workdir: /srv/{n}, runtime: codex}}}}, " for n in range(4))
    daemon = live(f"tasks: {{{far}report: {{match: {{workdir: /srv/reports}}}}}}")
    daemon.send("start", task=None, workdir=str(tmp_path))
    words = " ".join(cli("explain", "r1").stdout.split())
    assert "It has no task. It does not satisfy `match.workdir` of the task report. It does not" in words
    assert "far1" in words and "far2" not in words and "/srv" not in words
