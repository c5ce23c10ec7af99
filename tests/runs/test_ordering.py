"""Events that come out of order."""

from tests.tasks import OUT


def test_a_claim_dated_in_whole_seconds_after_an_undated_step_counts(timeline):
    t = timeline(OUT)
    t.now += 0.4
    t.send("tool", name="edit", args=1)
    t.now += 0.3
    t.send("claim", at=int(t.now))  # `date +%s`
    assert t.state() == "false_success"


def test_a_wait_that_arrives_after_its_resume_is_over(timeline):
    t = timeline()
    t.wait("10s")
    t.send("resume", at=t.now - 1)
    t.send("wait", dependency="approval", at=t.now - 5)
    assert (t.verdict(), t.view()["window"]["dependency"]) == (("starting", "first_window"), None)


def test_a_resume_that_overtakes_its_turn_still_ends_its_wait(timeline):
    t = timeline()
    t.send("resume", at=t.now - 1)
    t.send("turn", at=t.now - 9)
    t.send("wait", at=t.now - 5)
    assert (t.verdict(), t.view()["window"]["dependency"]) == (("starting", "first_window"), None)


def test_an_earlier_wait_and_its_resume_do_not_end_a_later_wait(timeline):
    t = timeline()
    t.send("wait", at=t.now - 1)
    t.send("wait", at=t.now - 9)
    t.send("resume", at=t.now - 5)
    assert t.state() == "waiting"


def test_a_turn_that_arrives_after_its_claim_needs_its_own_result(timeline):
    t = timeline(OUT)
    t.outcome = "pass"
    t.send("turn", at=t.now)
    t.send("claim", at=t.now)
    t.wait("10s")
    t.outcome = "fail"
    t.send("claim", at=t.now)
    t.send("turn", at=t.now - 5)
    assert t.state() == "false_success"


def test_a_second_report_of_a_turn_refills_no_attempts(timeline):
    t = timeline(OUT + "mode: recover\nrecovery: {false_success: {nudge: again}}")
    t.send("turn", at=t.now)
    t.wait("10s")
    t.send("claim", at=t.now)
    t.collect()
    t.send("turn", at=t.now - 9)
    t.send("claim", at=t.now + 1)
    t.collect()
    assert t.nudges == ["again"]


def test_a_run_is_judged_as_before_when_the_clock_steps_back(timeline):
    t = timeline(OUT + "window: 1m")
    t.send("turn", at=t.now)
    t.send("tool", name="edit", args=1, at=t.now)
    t.now -= 3600
    t.wait("10s")
    assert t.state() == "working"
    t.send("claim", at=t.now)
    assert t.state() == "false_success"


def test_a_turn_that_arrives_after_its_first_step_restarts_the_window_and_the_baseline(timeline):
    t = timeline("window: 1m")
    t.send("turn", at=t.now)
    t.send("progress", value=100, at=t.now)
    t.wait("50s")
    t.send("claim", at=t.now)
    t.wait("10s")
    t.send("tool", name="read", at=t.now)
    t.send("turn", at=t.now - 1)
    values = iter(range(100))
    t.wait("2m", "10s", lambda: t.send("progress", value=next(values), at=t.now))
    assert (t.state(), t.told()) == ("working", [])


def test_a_claim_counts_when_the_time_catches_up_with_a_clock_that_was_ahead(timeline):
    t = timeline(OUT)
    t.send("tool", name="edit", args=0, at=t.now + 120)
    t.wait("90s", "10s", lambda: t.send("tool", name="edit", args=t.now, at=t.now))
    t.send("claim", at=t.now)
    assert t.state() == "false_success"


def test_a_wait_is_not_announced_again_when_the_clock_steps_back(timeline):
    t = timeline()
    t.send("wait", dependency="approval")
    t.now -= 3
    t.wait("5s")
    assert t.told() == ["run.waiting"]


def test_a_step_that_arrives_after_the_next_claim_outdates_the_check_before_it(timeline):
    t = timeline(OUT)
    t.outcome = "pass"
    t.send("claim", at=t.now)
    t.wait("10s")
    t.outcome = "fail"
    t.send("claim", at=t.now)
    t.send("tool", name="rm", at=t.now - 5)
    assert t.state() == "false_success"
