"""What `watchd scan` says of money, loops and waits."""

import json
import subprocess
import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.claude_code.playback import write_transcripts
from tests.claude_code.test_transcripts import prompt, write
from tests.cli.test_scan import LOGIN, looping, record, waiting  # noqa: F401
from watchd.config.load import load_config
from watchd.events import Event, Sender
from watchd.offline.projects import names_of, project_of
from watchd.offline.replay import Replay
from watchd.offline.spending import Spending
from watchd.privacy.redactor import Redactor

MARCH, APRIL = (datetime(2025, month, 10, 12).astimezone().timestamp() for month in (3, 4))
UNLISTED = {"model": "house-blend", "input_tokens": 1_000_000, "output_tokens": 0}


def run(name, workdir, *events, at=MARCH):
    return [{"run": name, "at": at} | each for each in ({"kind": "start", "workdir": workdir}, *events)]


def usage(usd=None, **fields):
    return {"kind": "usage", "cost_usd": usd} | fields


@pytest.fixture
def report(cli, record):  # noqa: F811
    def read(events, *flags):
        result = cli("scan", *flags, record(events))
        assert result.exit_code == 0, result.output
        return [" ".join(line.split()) for line in result.stdout.splitlines()]

    return read


def test_it_leads_with_the_total_and_each_breakdown_adds_up_to_it(report):
    shop = run(
        "r1", "/srv/shop", usage(6, model="large"), usage(1, model="small", at=APRIL), {"kind": "claim", "at": APRIL}
    )
    lines = report(shop + run("r2", "/srv/site", usage(3, model="small"), {"kind": "claim"}))
    assert lines[:14] == [
        "$10.00 for 2 runs, from 2025-03-10 to 2025-04-10",
        *["", "COST SHARE RUNS PROJECT", "$7.00 70% 1 shop", "$3.00 30% 1 site"],
        *["", "COST SHARE CALLS MODEL", "$6.00 60% 1 large", "$4.00 40% 2 small"],
        *["", "COST SHARE CALLS MONTH", "$1.00 10% 1 2025-04", "$9.00 90% 2 2025-03"],
        "",
    ]
    assert "2025-03-10 12:00 $7.00 shop r1 The costliest run. It spent $7.00 without progress." in " ".join(lines)
    assert not any("r2" in line for line in lines)


def test_it_says_what_went_on_loops_and_how_long_runs_waited_for_a_person(report):
    provider = run("limited", "/srv/site", {"kind": "wait", "dependency": "tool"}, {"kind": "claim", "at": MARCH + 600})
    text = "\n".join(report(looping() + waiting() + provider))
    assert "Spent on loops: $2.00 (95% of the total) in 1 run, for 17m." in text
    assert "Time waiting for a person: 45m in 1 run." in text
    assert "It repeated the same login call for 17m, and spent $2.00 on that. It was stuck for 5m." in text
    assert "waiter It waited 45m for a person." in text


def test_a_healthy_run_spends_nothing_on_loops(report):
    lines = report(run("r1", "/srv/shop", *(it for n in range(30) for it in (usage(1), LOGIN | {"args": n}))))
    assert "Spent on loops: nothing, as no run looped." in lines
    assert not any("without progress" in line or "Worth a look" in line for line in lines)


def test_an_unpriced_model_is_never_free_and_the_advice_prices_it(report, tmp_path):
    events = run("r1", "/srv/shop", *[usage(**UNLISTED), LOGIN] * 9)
    lines = report(events)
    assert lines[0].startswith("Unknown cost for 1 run") and not any("$" in line for line in lines)
    assert "Not counted: 9 calls, as there is no price for house-blend." in lines
    assert report(events + run("r2", "/srv/site", usage(2)))[0].startswith("At least $2.00 for 2 runs")

    (tmp_path / "prices.yaml").write_text(next(line for line in lines if "prices:" in line).replace("USD", "2"))
    assert report(events, "-c", "prices.yaml")[0].startswith("≈$18.00 for 1 run")


def test_only_amounts_that_hold_an_estimate_are_marked(report):
    listed = usage(model="claude-sonnet-4-6", input_tokens=100_000, output_tokens=0)
    events = run("r1", "/srv/shop", *[listed, LOGIN] * 10) + run("r2", "/srv/site", usage(1, model="large"))
    lines = report(events)
    assert lines[0].startswith("≈$4.00 for 2 runs") and "≈$4.00 100% 11 2025-03" in lines
    assert {"≈$3.00 75% 1 shop", "$1.00 25% 1 site", "≈$3.00 75% 10 claude-sonnet-4-6", "$1.00 25% 1 large"} < {*lines}
    assert "Spent on loops: ≈$" in " ".join(lines) and "and spent ≈$" in " ".join(lines)


def test_an_estimate_that_a_reported_total_replaces_is_not_marked(cli, tmp_path):
    write_transcripts("working", tmp_path / "projects/p")
    shown = cli("scan", "projects").stdout
    assert "$0.05" in shown and "≈" not in shown


def test_a_total_of_nothing_with_no_call_is_not_shown_as_free(cli, tmp_path):
    total = {"type": "cost-state", "startTime": 1, "totalCostUSD": 0, "modelUsage": {}}
    write(tmp_path / "projects/p/s1.jsonl", [prompt(), total])
    assert json.loads(cli("scan", "--json", "projects").stdout)["totals"]["cost_usd"] == 0
    shown = cli("scan", "--all", "projects").stdout
    assert "$" not in shown and "1 run that recorded no model call and no cost" in shown


def test_what_no_price_would_help_is_said_apart(report):
    lines = report(run("r1", "/srv/shop", usage(model="large")) + run("r2", "/srv/shop"))
    assert lines[1:3] == [
        "Not counted: 1 call whose model or tokens were not recorded.",
        "Not counted: 1 run that recorded no model call and no cost.",
    ]


def test_many_projects_share_a_row_unless_all_are_asked_for(report):
    events = [event for n in range(1, 301) for event in run(f"run-{n}", f"/srv/p{n}", usage(1), {"kind": "claim"})]
    short, whole = report(events), report(events, "--all")
    assert "$294.00 98% 294 294 other projects" in short and len(short) < 40
    assert sum(line.startswith("$1.00 <1% 1 p") for line in whole) == sum(" run-" in line for line in whole) == 300


@pytest.mark.parametrize(
    ("last", "state", "summary"),
    [
        ({"kind": "heartbeat"}, "starting", "Its recording stops before an end."),
        (LOGIN, "working", "Its recording stops before an end."),
        (
            {"kind": "wait", "dependency": "input"},
            "waiting",
            "Its recording stops during a wait for an answer from a person.",
        ),
    ],
)
def test_only_a_recent_run_is_under_way(report, last, state, summary):
    events = run("old", "/srv/shop", last) + run("recent", "/srv/shop", last, at=time.time())
    old, recent = map(json.loads, report(events, "--json"))
    assert (old["state"], old["reasons"], old["summary"]) == ("uncertain", ["recording_stops"], summary)
    assert (old["history"][-1]["state"], recent["state"]) == ("uncertain", state)
    assert f"uncertain 2025-03-10 12:00 unknown shop old {summary}" in report(events, "--all")


def test_a_tiny_cost_is_not_shown_as_free(report):
    lines = report(run("r1", "/srv/shop", usage(1)) + run("r2", "/srv/site", usage(0.0002)))
    assert {"$1.00 >99% 1 shop", "$0.0002 <1% 1 site"} <= set(lines)


def test_a_copied_file_counts_once(cli, record, tmp_path):  # noqa: F811
    path = record(run("r1", "/srv/shop", usage(2, id="call-1", model="large")))
    (tmp_path / "copy.ndjson").write_text(path.read_text())
    assert cli("scan", path, "copy.ndjson").stdout.count("$2.00") == 4


def test_names_stay_text_on_one_line(report):
    model = "[red]a\x1b[2J\nb"
    lines = report(run("r1", "/srv/sh\x1b[31mop\x07", usage(1, model=model)), "--all")
    assert {"$1.00 100% 1 shop", "$1.00 100% 1 [red]a b"} <= set(lines)


@pytest.mark.parametrize(
    ("workdirs", "names"),
    [
        (["/srv/a/api", "/srv/b/api", "/srv/site/"], ["a/api", "b/api", "site"]),
        (["/srv/shop", "/srv/shop/.claude/worktrees/fix/src", "/srv/shop/.worktrees/fix"], ["shop"] * 3),
        (["/home/u1/.codex/worktrees/1a/shop", "/home/u1/.codex/worktrees/2b/shop"], ["shop"] * 2),
        (["/home/u1/shop", "/home/u2/shop", "/home/u1"], ["~/shop", "~/shop (2)", "~"]),
        (["C:\\code\\api", "C:\\work\\api", "/"], ["code/api", "work/api", "/"]),
    ],
)
def test_each_project_has_a_name_of_its_own(workdirs, names):
    hasher = Redactor(b"key")
    projects = [project_of(each, hasher) for each in workdirs]
    assert [names_of(projects, hasher)[each] for each in projects] == names


def test_a_repository_on_this_host_is_one_project_with_its_folders_and_worktrees(tmp_path):
    script = "git init shop && cd shop && mkdir src && git -c user.name=a -c user.email= commit --allow-empty -m a"
    subprocess.run(["sh", "-c", f"{script} && git worktree add ../fix"], cwd=tmp_path, check=True, capture_output=True)
    projects = {project_of(str(tmp_path / each), Redactor(b"key")) for each in ("shop", "shop/src", "fix")}
    assert projects == {str(tmp_path / "shop")}


def spending_of(events):
    replay = Replay(load_config(None).catalog, spending=(spending := Spending()))
    for event in events:
        replay.add(event, Sender("native", "1"), MARCH)
    return dict(spending.parts()), sum(run.cost.totals.cost_usd or 0 for run, *_ in replay.finish(APRIL))


def test_a_sessions_own_total_goes_to_the_model_that_had_no_price():
    calls = [Event(run="r", kind="usage", at=MARCH, **it) for it in (UNLISTED, {"model": "large", "cost_usd": 1})]
    total = Event(run="r", kind="cost", at=APRIL, series="a", cost_usd=5, input_tokens=1_000_000)
    parts, _ = spending_of([*calls, total])
    assert {key: (it.usd, it.unpriced_calls) for key, it in parts.items()} == {
        ("house-blend", "2025-03"): (4, 0),
        ("large", "2025-03"): (1, 0),
    }


_COMMON = {"run": st.just("r"), "at": st.sampled_from([MARCH, APRIL]), "call": st.sampled_from([None, "a", "b"])}
_COMMON |= {"cost_usd": st.none() | st.floats(0, 9), "input_tokens": st.sampled_from([None, 10**5, 10**7])}
_USAGE = st.builds(Event, kind=st.just("usage"), model=st.sampled_from([None, "gpt-4o", "house-blend"]), **_COMMON)
_COST = st.builds(Event, kind=st.just("cost"), series=st.sampled_from([None, "a", "b"]), **_COMMON)


@given(st.lists(_USAGE | _COST, max_size=12))
def test_models_and_months_add_up_to_the_total_whatever_reports_the_money(events):
    parts, total = spending_of(events)
    assert sum(it.usd for it in parts.values() if it.known) == pytest.approx(total, abs=1e-6)
    assert all(it.usd > -1e-6 for it in parts.values())
