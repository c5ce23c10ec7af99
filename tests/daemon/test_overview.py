"""The status page's lists, which are kept in order as runs change."""

from watchd.engine import controls
from watchd.engine.queries import PAGE, overview


def shown(t, *, state="", task="", search="", page=1):
    return t.read(overview, state=state, task=task, search=search, page=page)


def names(runs):
    return [run["run"] for run in runs]


def test_runs_move_as_their_verdicts_change_and_go_when_closed(timeline):
    t = timeline()
    for name in "abcd":
        t.wait("1s")
        t.send("tool", name, name="read", args=name)
    assert names(shown(t)["runs"]) == ["d", "c", "b", "a"]
    t.send("end", "b", status="error")
    t.send("wait", "a", dependency="approval")
    for _ in range(2):
        page = shown(t)
        assert (names(page["runs"]), names(page["needing"])) == (["b", "a", "d", "c"], ["b", "a"])
        assert page["status"]["states"] == {"failed": 1, "waiting": 1, "working": 2}
        t.restart()
    t.do(controls.close_run, "b", "oncall")
    t.wait("1s")
    t.send("resume", "a")
    page = shown(t)
    assert (names(page["runs"]), page["needing"], page["status"]["states"]) == (["a", "d", "c"], [], {"working": 3})


def test_filters_and_pages(timeline):
    t = timeline()
    for number in range(PAGE + 2):
        t.send("start", f"Run-{number:02}")
    t.send("tool", "other", name="read", task=None)
    assert names(shown(t, page=9)["runs"]) == ["Run-49", "Run-50", "Run-51"]
    assert names(shown(t, state="starting", page=2)["runs"]) == ["Run-50", "Run-51"]
    assert names(shown(t, state="working")["runs"]) == ["other"]
    assert names(shown(t, task="job", search="run-5")["runs"]) == ["Run-50", "Run-51"]
    assert [shown(t, **each)["found"] for each in ({"task": "job"}, {"state": "stuck"}, {"state": "?"})] == [52, 0, 0]
