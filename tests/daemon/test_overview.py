"""What the pages list: open and closed runs, what needs a person, and tasks."""

from pathlib import Path

import pytest

from tests.workers.remote import Remote
from watchd.engine import controls, needs, queries, task_queries
from watchd.engine.queries import PAGE, closed_runs, open_runs
from watchd.errors import RefusedError
from watchd.store import closed_runs as searching
from watchd.web.task_wording import TaskWording


def names(found):
    return [run["run"] for run in found["runs"]]


def needed(t, kind="", page=1):
    return t.read(needs.of_runs, kind=kind, page=page)


def cards(t, **asked):
    return [(card["kind"], card["run"]["run"]) for card in needed(t, **asked)["cards"]]


def test_runs_move_as_their_verdicts_change_and_go_when_closed(timeline):
    t = timeline()
    for name in "abcd":
        t.wait("1s")
        t.send("tool", name, name="read", args=name)
    assert names(t.read(open_runs)) == ["d", "c", "b", "a"]
    t.send("end", "b", status="error")
    t.send("wait", "a", dependency="approval")
    for _ in range(2):
        assert (names(t.read(open_runs)), cards(t)) == (["b", "a", "d", "c"], [("trouble", "b"), ("answer", "a")])
        assert t.read(open_runs)["counts"] == {"failed": 1, "waiting": 1, "waiting_for_person": 1, "working": 2}
        t.restart()
    t.do(controls.close_run, "b", "oncall")
    t.wait("1s")
    t.send("resume", "a")
    found = t.read(open_runs)
    assert (names(found), cards(t), found["counts"]) == (["a", "d", "c"], [], {"working": 3})


@pytest.mark.parametrize("query", [open_runs, closed_runs])
def test_filters_counts_and_pages(timeline, query):
    t = timeline()
    for number in range(PAGE + 2):
        t.send("start", f"Run-{number:02}", host="50%_off" if number == 7 else "50-off")
    t.send("tool", "other", name="read", task=None)
    t.send("usage", "other", cost_usd=85, task=None)
    for name in list(t.open_runs) if query is closed_runs else ():
        t.do(controls.close_run, name, "oncall")
    pages = [names(t.read(query, page=page)) for page in (1, 2, 9)]
    assert len({*pages[0], *pages[1]}) == PAGE + 3 and pages[1] == pages[2]
    assert len(names(t.read(query, state="starting", page=2))) == 2
    for only_other in ({"state": "working"}, {"state": "alert"}, {"tasks": [None]}):
        assert names(t.read(query, **only_other)) == ["other"]
    found = t.read(query, tasks=["job"], search="job RUN-5")
    assert (sorted(names(found)), found["counts"]) == (["Run-50", "Run-51"], {"starting": 2})
    assert names(t.read(query, search="0%_")) == ["Run-07"]
    asked = ({"tasks": ["job"]}, {"state": "stuck"}, {"state": "?"})
    assert [t.read(query, **each)["paging"].found for each in asked] == [52, 0, 0]


def test_a_search_follows_a_run_that_gains_a_name_closes_and_opens_again(timeline):
    t = timeline()
    t.send("tool", name="read")
    assert names(t.read(open_runs, search="ticket=7")) == []
    t.send("start", labels={"ticket": "7"})

    def found():
        return [names(t.read(query, search="ticket=7")) for query in (open_runs, closed_runs)]

    assert found() == [["r1"], []]
    t.do(controls.close_run, "r1", "oncall")
    assert found() == [[], ["r1"]]
    t.wait("1s")
    t.send("start", new_turn=True)
    assert found() == [["r1"], []]


def test_closed_runs_are_searched_a_stretch_at_a_time_and_none_is_missed(timeline, monkeypatch):
    monkeypatch.setattr(searching, "STRETCH", 3)
    t = timeline()
    for number in range(8):
        t.wait(number % 2)  # two close at a time
        t.send("start", f"r{number}")
        t.do(controls.close_run, f"r{number}", "oncall")
    stretches = [t.read(closed_runs)]
    while before := stretches[-1]["older_than"]:
        stretches.append(t.read(closed_runs, before=before))
    assert [sorted(names(each)) for each in stretches] == [["r5", "r6", "r7"], ["r1", "r2", "r3", "r4"], ["r0"]]


def test_every_run_that_needs_a_person_is_counted_and_can_be_reached(timeline):
    t = timeline()
    for number in range(PAGE + 3):
        t.send("end", f"r{number}", status="error")
    t.send("wait", "limited", dependency="rate_limit")
    t.send("usage", "spender", cost_usd=85)
    t.do(controls.acknowledge, t.view("r0")["incident"]["id"], "oncall")
    t.do(controls.add_silence, task=None, run="r1", until=t.now + 60, reason="known", by="oncall")
    found, shown = needed(t), cards(t) + cards(t, page=2)
    assert (found["counts"], found["acknowledged"], found["silenced"]) == ({"alert": 1, "trouble": PAGE + 2}, 1, 1)
    assert (shown[0], shown[-1], len(set(shown))) == (("alert", "spender"), ("trouble", "r0"), PAGE + 3)
    assert cards(t, kind="alert") == [("alert", "spender")]
    t.send("claim", "spender")
    assert cards(t, kind="alert") == []


def test_many_alerts_push_no_other_kind_off_the_first_page(timeline):
    t = timeline("mode: recover\nrecovery: {failed: {command: [deploy]}}")
    for number in range(PAGE + 1):
        t.send("usage", f"r{number}", cost_usd=85)
    t.send("end", "asking", status="error")
    t.send("wait", "question", dependency="input")
    t.wait("5s")
    assert [kind for kind, _ in cards(t)] == ["alert"] * (PAGE - 2) + ["approval", "answer"]
    assert len({*cards(t), *cards(t, page=2)}) == PAGE + 3


def test_the_next_firing_moves_on_within_the_hour(timeline):
    t = timeline('schedule: {cron: "1,2 * * * *"}')
    for expected in ("08:01", "08:02", "09:01"):
        assert t.read(task_queries.rows, 1)["rows"][0]["next"] == f"2027-01-15T{expected}:00.000Z"
        t.wait("1m")


def test_an_approved_action_needs_a_person_only_while_it_is_held(timeline):
    t = timeline("mode: recover\nrecovery: {failed: {command: [deploy]}}")
    t.send("end", status="error")
    t.wait("5s")
    assert cards(t) == [("approval", "r1")]
    t.do(controls.pause, on=True, reason=None, by="oncall")
    t.decide()
    assert cards(t) == [("approval", "r1")]
    t.do(controls.pause, on=False, reason=None, by="oncall")
    t.wait("5s")
    assert (t.verbs(), cards(t)) == (["start"], [])


def test_a_run_past_a_cap_that_nothing_enforces_needs_a_person(timeline):
    t = timeline("cap: {run_usd: 1}")
    t.send("usage", cost_usd=2)
    assert [list(card["run"]["alerts"]) for card in needed(t)["cards"]] == [["cap_reached"]]


def test_what_keeps_watchd_from_working_needs_a_person(timeline):
    t = timeline()
    status = t.read(queries.status)
    assert t.read(needs.of_watchd, status) == {}
    status |= {
        "braked": True,
        "source_errors": {"codex": "no such folder"},
        "undelivered": [{"owner": "ops", "channel": 0, "retrying": 1, "given_up": 0, "error": "refused"}],
        "nodes": {"a": {"state": "up"}, "b": {"state": "gone"}},
    }
    said = t.read(needs.of_watchd, status).values()
    assert all(word in text for word, text in zip(("brake", "codex", "refused", "node b"), said, strict=True))


def test_a_task_that_only_a_worker_defines_is_listed_and_its_worker_matters_while_it_has_work(timeline):
    t = timeline()
    t.reload("", name="other")
    busy, idle = (Remote(t, "workdir: /srv/a\noutcome: {file: out.md}", host=host) for host in ("busy", "idle"))
    busy.send("tool", name="read")
    assert t.read(task_queries.names) == ["job", "other"]
    shown = t.read(task_queries.show_task, "job", 1)
    assert (shown["workers"], names(shown["open"])) == (["ci"], ["r1"])
    assert TaskWording({}).checks(shown["task"]) == {"Outcome": ["As the worker's config defines it."]}
    busy.connected = idle.connected = False
    t.wait("2m")
    assert list(t.read(needs.of_watchd, t.read(queries.status))) == ["worker ci on busy"]


def test_a_service_that_is_idle_is_up_and_needs_nobody(timeline):
    t = timeline("always_on: true\nheartbeat: 1m")
    t.wait("30s", "10s", lambda: t.send("heartbeat"))
    (row,) = t.read(task_queries.rows, 1)["rows"]
    assert (row["always_on"], row["counts"]["up"], cards(t)) == (True, 1, [])
    t.wait("20m")
    assert cards(t) == [("trouble", "job:service")]


def test_a_task_has_its_last_results_its_next_firing_and_its_cost_also_after_it_is_removed(timeline):
    t = timeline('schedule: {cron: "0 9 * * *"}')
    for number in range(22):
        t.wait("1s")
        t.send("usage", f"r{number}", cost_usd=0.5)
        t.send("end", f"r{number}", status="error" if number == 21 else "ok")
    t.send("tool", "other", name="read", task=None)
    job, rest = t.read(task_queries.rows, 1)["rows"]
    assert [state for state, _ in job["strip"]] == ["ended"] * 19 + ["failed"]
    assert (job["next"], job["spent"]) == ("2027-01-15T09:00:00.000Z", 11)
    assert (rest["name"], rest["counts"]) == (None, {"working": 1})
    for number in range(22):
        t.do(controls.close_run, f"r{number}", "oncall")
    t.reload("", name="renamed")
    assert t.read(task_queries.names) == ["job", "renamed"]
    assert [row["removed"] for row in t.read(task_queries.rows, 1)["rows"]] == [True, False, False]
    shown = t.read(task_queries.show_task, "job", 1)
    assert shown["task"] is None and [each["run"] for each in shown["results"][:2]] == ["r21", "r20"]
    with pytest.raises(RefusedError, match="there is no task `jbo`"):
        t.read(task_queries.show_task, "jbo", 1)


def test_a_tasks_checks_and_actions_are_told_without_secrets(timeline, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hidden-1-value")
    t = timeline("""
        workdir: /srv/shop
        env: {NAME: hidden-2}
        outcome:
          - {file: /srv/shop/out.json, json: rows, at_least: 1234567}
          - {http: "https://me:hidden-3@example.org/done?key=hidden-4", headers: {X: hidden-5}}
          - {command: [check, "${API_TOKEN}"], name: the tests}
        progress: {milestones: [plan.md, {git: pushed}]}
        reachable: {command: [ping]}
        recovery: {failed: {http: "https://example.org/hidden-6", body: {a: hidden-7}}, stuck: {nudge: true}}
    """)
    words, task = TaskWording(t.config.private_for(Path("/srv/shop"))), t.config.catalog.tasks["job"]
    assert words.checks(task) == {
        "Outcome": [
            "`./out.json` exists, was written by this run and has `rows` at least 1,234,567.",
            "`https://example.org/done` answers with success.",
            "the tests: `check '${API_TOKEN}'` exits 0.",
        ],
        "Progress": [
            "A milestone: `plan.md` exists and was written by this run.",
            "A milestone: The commits are pushed.",
        ],
        "Reachable": ["`ping` exits 0."],
    }
    assert words.actions(task) == {"stuck": "Nudge the agent.", "failed": "Send a POST to `https://example.org`."}


def test_a_service_reads_as_always_on_only_while_it_is_up(live):
    daemon = live("tasks: {job: {always_on: true, heartbeat: 1h}}")

    def said():
        texts = [daemon.http.get(path).text for path in ("/", "/tasks/job")]
        return {words for words in ("Always on", "Not known to be up") for text in texts if words in text}

    assert said() == {"Not known to be up"}
    daemon.send("idle")
    daemon.until("working", "job:service")
    assert said() == {"Always on"}
    daemon.send("end", status="ok")
    daemon.until("ended", "job:service")
    assert said() == {"Not known to be up"}


def test_a_check_keeps_its_backticks(live):
    daemon = live('tasks: {job: {workdir: ., outcome: {file: out.md, contains: "`a` <b>"}}}')
    assert "contains <code>`a` &lt;b&gt;</code>." in daemon.http.get("/tasks/job").text


def test_odd_parameters_get_a_page_or_a_clear_error(live):
    daemon = live("tasks: {job: {}}")
    daemon.send("claim")
    for path, status in {
        "/?state=stuck&task=nothing&q=%25&page=99": 200,
        "/?needs=what&needs_page=-1&tasks_page=99999999999": 200,
        "/runs/?closed=true&before=1": 200,
        "/runs?before=soon": 400,
        "/runs?q=%00": 400,
        "/tasks/": 200,
        "/tasks/job?page=7": 200,
        "/tasks/%00": 404,
        "/runs/?id=%ff": 404,
    }.items():
        assert daemon.http.get(path).status_code == status, path
