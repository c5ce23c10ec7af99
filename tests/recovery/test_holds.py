"""Outages, the pause, silences and digests."""

from watchd.engine import controls, outbox, queries

RETRY = "mode: recover\nrecovery: {failed: {command: [retry], reversible: true}, max_per_day: 1000}"


def test_an_outage_that_arrives_run_by_run_is_braked_from_the_first(timeline):
    t = timeline(RETRY)
    for number in range(60):
        t.send("end", run=f"r{number}", status="error")
        t.wait(0.05)
    t.wait("2m")
    assert t.verbs() == []
    assert t.told() == ["run.failed"] * 4 + ["brake.on"] + ["run.failed"] * 16 + ["digest"]
    assert t.notices("digest")[0]["types"] == {"run.failed": 40}
    assert t.trail("decision", "r0") == ["gathering", "braked"]


def test_a_few_failures_in_a_healthy_fleet_are_not_braked(timeline):
    t = timeline(RETRY)
    for number in range(15):
        t.send("start", run=f"r{number}")
    for number in range(6):
        t.send("end", run=f"r{number}", status="error")
    t.wait("3s")
    assert t.verbs() == ["start"] * 6


def test_approval_requests_never_go_into_a_digest(timeline):
    t = timeline("mode: recover\nrecovery: {failed: {command: [wipe]}}", more="brake: {runs: 1000}")
    for number in range(30):
        t.send("end", run=f"r{number:02}", status="error")
    t.wait("10s")
    assert (len(t.notices("approval.requested")), t.notices("digest")[0]["count"]) == (30, 10)
    assert t.told().index("digest") == 20 + 20  # before the first request of a run that it tells of


def test_held_notices_survive_a_restart(timeline):
    t = timeline()
    for number in range(25):
        t.send("end", run=f"r{number}", status="error")
    t.restart(down="10s")
    assert t.notices("digest")[0]["count"] == 5


def test_a_pause_survives_a_restart_and_holds_actions_but_not_notices(timeline):
    t = timeline(RETRY)
    t.do(controls.pause, on=True, reason="upgrade", by="oncall")
    t.restart()
    t.send("end", status="error")
    t.wait("1m")
    assert (t.verbs(), t.trail("decision")) == ([], ["paused"])
    assert "recovery is paused" in t.notices("run.failed")[0]["text"]
    t.do(controls.pause, on=False, reason=None, by="oncall")
    assert t.verbs() == ["start"]


def test_a_silence_holds_notices_and_actions_until_it_ends(timeline):
    t = timeline(RETRY)
    t.do(controls.add_silence, task="job", run=None, until=t.now + 120, reason="upgrade", by="oncall")
    t.send("end", status="error")
    t.restart()
    t.wait("119s")
    assert (t.verbs(), t.told(), t.trail("decision")) == ([], [], ["silenced"])
    t.wait("2s")
    assert (t.verbs(), t.told(), t.read(queries.status)["silences"]) == (["start"], ["run.failed"], [])


def test_a_shorter_silence_of_the_same_instant_does_not_replace_a_longer_one(timeline):
    t = timeline(RETRY)
    for seconds in (120, 10):
        t.do(controls.add_silence, task="job", run=None, until=t.now + seconds, reason="upgrade", by="oncall")
    t.send("end", status="error")
    t.wait("1m")
    assert t.verbs() == []


def test_a_silence_for_one_run_leaves_the_others_alone(timeline):
    t = timeline()
    t.send("start")
    t.do(controls.add_silence, task=None, run="r1", until=t.now + 120, reason="known", by="oncall")
    t.send("end", status="error")
    t.send("end", run="r2", status="error")
    assert [notice["run"] for notice in t.notices()] == ["r2"]


def test_a_run_with_no_owner_notifies_nobody(timeline):
    t = timeline()
    t.send("end", task=None, status="error")
    assert (t.state(), t.told(), t.trail("notice")) == ("failed", [], ["no_owner"])


def test_a_slow_check_does_not_begin_again_just_as_the_agent_is_nudged(timeline):
    t = timeline("mode: recover\nevery: 10s\noutcome: [{file: out.md}]\nrecovery: {false_success: {nudge: Go on.}}")
    t.outcome = None
    t.send("claim")
    t.wait("30s")
    t.outcome = "fail"
    t.wait("1s")
    assert t.collect() == ["Go on."]
    t.wait("5s")
    assert t.probed == ["outcome"]


def test_a_flood_of_notices_goes_in_digests_of_bounded_size_and_none_is_lost(timeline, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_HELD", 25)
    t = timeline("owner: ops")
    for number in range(80):
        t.send("wait", f"r{number}", dependency="input")
        t.tick()
    t.wait("6s")
    assert len(t.notices("run.waiting")) == 20
    assert sorted(each["count"] for each in t.notices("digest")) == [10, 25, 25]
