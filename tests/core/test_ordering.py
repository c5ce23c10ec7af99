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
    assert t.state() != "waiting"
