"""The command, the route, the page and the notice, on a real daemon."""

import asyncio
import csv
import json
import threading
import time
from contextlib import closing

import pytest
from rich.console import Console

from tests.live import Live, eventually
from tests.reports.figures import result
from watchd.cli import display
from watchd.daemon import report_reader
from watchd.errors import UnavailableError
from watchd.reports.period import Period
from watchd.store.database import Store
from watchd.units import parse_time

NAMES = ["=1+1", "@a;-2+3", "\t+1", "<b>[red]\x1b[31m"]
DECEMBER = ["--since", "2025-12-01", "--until", "2025-12-03", "--timezone", "Europe/Berlin"]
CONFIG = """
keep_results: 5000w
tasks: {publish: }
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}, viewers: {board: viewer-token}}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, at = tmp_path_factory.mktemp("report"), parse_time("2025-12-01T23:30Z")
    turns = [
        result(at - 3600, task="fix", cost_usd=10, actions=["nudge"]),
        result(at, "false_success", task="fix", cost_usd=2.5, actions=["nudge"]),
        result(at, "ended", task=None, cost_usd=None),
        *(result(time.time(), "failed", task=name, summary=name) for name in NAMES),
    ]
    with closing(Store(f"sqlite:///{folder}/watchd.db")) as store, store.transaction():
        store.results.save(turns)
    yield (live := Live(folder, CONFIG, token="viewer-token").start())
    live.close_and_check_log()


@pytest.fixture
def report(daemon, cli):
    return lambda *arguments: cli("report", "--url", daemon.url, "--token", "viewer-token", *arguments)


def test_the_terminal_shows_tasks_days_and_the_costliest_failures(report):
    assert [" ".join(line.split()) for line in report(*DECEMBER).stdout.splitlines() if line][:-2] == [
        "2025-12-01 00:00 to 2025-12-04 00:00 (Europe/Berlin)",
        "1 of 3 turns complete. At least $12.50 spent, $2.50 of it on work that was not done. "
        "2 actions recovered 1 turn.",
        "TASK TURNS COMPLETE FALSE SUCCESS FAILED UNVERIFIED ACTIONS RECOVERED COST WASTED",
        "fix 2 1 1 0 0 2 1 (50%) $12.50 $2.50",
        "(no task) 1 0 0 0 1 0 0 unknown $0.00",
        "Total 3 1 1 0 1 2 1 (50%) $12.50+ $2.50+",
        "DAY TURNS COMPLETE FALSE SUCCESS FAILED UNVERIFIED ACTIONS RECOVERED COST WASTED",
        "2025-12-01 1 1 0 0 0 1 1 (100%) $10.00 $0.00",
        "2025-12-02 2 0 1 0 1 1 0 (0%) $2.50+ $2.50+",
        "Total 3 1 1 0 1 2 1 (50%) $12.50+ $2.50+",
        "The cost of 1 turn is not fully known, so amounts with + may be higher.",
        "Costliest failures",
    ]
    assert "$2.50  false_success  2025-12-02 00:30  fix" in report(*DECEMBER).stdout
    assert report(*DECEMBER, "--task", "other").stdout.endswith("No turn finished.\n")


@pytest.mark.parametrize(
    ("task", "hint"), [("pubish", " Did you mean `publish`?"), ("=1+2", " Did you mean `=1+1`?"), ("zzz", "")]
)
def test_a_task_that_is_not_known_is_named_with_the_nearest(report, task, hint):
    shown = report("--task", task, "--json")
    assert (shown.exit_code, json.loads(shown.stdout)["tasks"]) == (0, [])
    assert shown.stderr == f"The task `{task}` is neither in the config nor in the results.{hint}\n"


@pytest.mark.parametrize("task", ["publish", "=1+1"])
def test_a_known_task_may_have_an_empty_period(report, task):
    shown = report(*DECEMBER, "--task", task)
    assert (shown.stdout.endswith("No turn finished.\n"), shown.stderr) == (True, "")


def test_a_narrow_terminal_gets_every_figure_within_its_width(report, monkeypatch):
    wide = report(*DECEMBER, "--by", "task").stdout
    monkeypatch.setattr(display, "console", lambda: Console(width=80))
    narrow = report(*DECEMBER, "--by", "task").stdout
    assert max(map(len, narrow.splitlines())) <= 80 and set(narrow.split()) == set(wide.split())
    assert narrow.count("Total") == 2


def test_json_and_csv_have_the_figures_of_the_route(daemon, report):
    found = daemon.http.get("/v1/report?since=2025-12-01&until=2025-12-03&timezone=Europe/Berlin").json()
    assert json.loads(report(*DECEMBER, "--json").stdout) == found
    assert report(*DECEMBER, "--csv").stdout.splitlines() == [
        "task,turns,complete,false_success,failed,unverified,actions,recovered,cost_usd,wasted_usd,cost_estimated,"
        "unknown_cost",
        "fix,2,1,1,0,0,2,1,12.5,2.5,false,0",
        ",1,0,0,0,1,0,0,,0,false,1",
    ]
    days = csv.DictReader(report(*DECEMBER, "--csv", "--by", "day").stdout.splitlines())
    assert [(row["day"], int(row["turns"])) for row in days] == [(row["day"], row["turns"]) for row in found["days"]]


def test_a_name_stays_text_in_a_spreadsheet_a_terminal_and_a_page(daemon, report):
    rows = csv.DictReader(report("--csv").stdout.splitlines())
    assert {row["task"] for row in rows} == {"'=1+1", "'@a;'-2+3", "'+1", "<b>[red]"}
    assert {row["task"] for row in json.loads(report("--json").stdout)["tasks"]} == set(NAMES)
    shown, page = report().stdout, daemon.http.post("/signin", data={"token": "viewer-token", "back": "/report"})
    assert "<b>[red]" in shown and "\x1b" not in shown
    page = daemon.http.get(page.headers["location"]).text
    assert "&lt;b&gt;[red]" in page and "<b>" not in page and "\x1b" not in page


def test_bad_input_is_refused_and_says_why(daemon, report):
    for arguments, why in [(["--since", "soon"], "since: not a duration"), (["--json", "--csv"], "leave out --csv")]:
        refused = report(*arguments)
        assert refused.exit_code == 2 and why in refused.stderr
    queries = ("task=zzz", "task=zzz&check_task=true", "task=fix&check_task=true", "check_task=1")
    assert [daemon.http.get(f"/v1/report?{query}").status_code for query in queries] == [200, 400, 200, 400]
    assert "only these parameters" in daemon.http.get("/v1/report?tz=UTC").json()["error"]
    for token, status in [("", 401), ("Bearer ingest-token", 403), ("Bearer operator-token", 200)]:
        assert daemon.http.get("/v1/report", headers={"authorization": token}).status_code == status


def test_the_daemon_sends_a_scheduled_report_with_a_link_to_its_page(live):
    daemon = live('tasks: {job: }\nreports: [{cron: "* * * * * *", owner: ops}]')
    daemon.send("end", status="error")
    (data,) = eventually(lambda: [it["data"] for it in daemon.hook.notices("report") if it["data"]["tasks"]])
    assert data["text"].endswith(data["url"]) and data["total"]["failed"] == 1
    assert data["summary"] in daemon.http.get(data["url"]).text


def test_reports_wait_off_the_event_loop_and_only_so_many(monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(report_reader, "read_report", lambda *_: may_end.wait())

    async def ask():
        with closing(report_reader.ReportReader("")) as reader:
            waiting = [asyncio.create_task(reader.read(Period(0, 1))) for _ in range(20)]
            await asyncio.sleep(0)
            try:
                with pytest.raises(UnavailableError, match="20 reports are waiting"):
                    await reader.read(Period(0, 1))
            finally:
                may_end.set()
            assert all(await asyncio.gather(*waiting)) and await reader.read(Period(0, 1))

    asyncio.run(ask())
