"""What a channel is sent when it fails: in order, only what is still true, and as its service asks."""

import random
from collections import defaultdict

import pytest

from tests.recovery.channel import Channel, with_pager
from watchd.engine import controls, queries
from watchd.notify.errors import UndeliveredError

DOWN = UndeliveredError("HTTP 500")
ASKING = "mode: recover\nrecovery: {approval_ttl: 5m, failed: {command: [wipe]}}"


def failing(t, failure=DOWN):
    channel = Channel(t)
    channel.failure = failure
    return channel


def once_it_is_back(channel):
    channel.wait(2)
    channel.failure = None
    channel.wait(20)
    return channel.types()


def test_a_delivery_backs_off_and_is_given_up_in_the_open(timeline):
    channel = failing(t := timeline("expire: 2d"))
    t.send("end", status="error")
    while pause := channel.serve():
        t.now += pause
    assert (len(channel.tries), (t.now - channel.tries[0]) // 3600) == (33, 23)
    assert t.read(queries.status)["undelivered"] == [
        {"owner": "ops", "channel": 0, "retrying": 0, "given_up": 1, "error": "HTTP 500"}
    ]


def test_a_later_notice_goes_after_the_one_that_is_being_retried_and_does_not_wait_for_its_back_off(timeline):
    channel = failing(t := timeline(ASKING), lambda notice: notice.type != "run.waiting" and DOWN)
    t.send("end", status="error")
    channel.wait(200)
    t.send("wait", "other", dependency="input")
    assert channel.types() == ["run.waiting"]
    channel.failure = None
    t.decide(approve=False)
    assert channel.types() == ["run.waiting", "run.failed", "incident.escalated"]


def test_an_alarm_that_is_over_by_its_turn_is_not_sent_but_its_resolution_is(timeline):
    channel = failing(t := timeline(), UndeliveredError("HTTP 429", retry_after=15))
    t.send("wait", dependency="input")
    channel.wait(4)
    t.send("resume")
    assert once_it_is_back(channel) == ["incident.resolved"]
    assert channel.tries[1] - channel.tries[0] == 15


def test_a_channel_that_works_hears_of_a_trouble_however_soon_it_is_over(timeline):
    t = timeline()
    t.send("wait", dependency="input")
    t.send("resume")
    assert Channel(t).types() == ["run.waiting", "incident.resolved"]


def supersede(t):
    t.outcome = "pass"
    t.send("claim", "r2")
    t.wait(1)
    assert t.view()["incidents"][0]["resolution"] == "superseded"


@pytest.mark.parametrize(
    ("trouble", "then", "heard"),
    [
        ({"kind": "end", "status": "error"}, lambda t: t.do(controls.close_run, "r1", "oncall"), []),
        ({"kind": "end", "status": "error"}, supersede, ["run.failed"]),
        ({"kind": "wait", "dependency": "input"}, lambda t: t.send("end", status="error"), ["run.failed"]),
        ({"kind": "usage", "cost_usd": 6}, lambda t: [t.send("progress", value=it) for it in (1, 2)], []),
        ({"kind": "usage", "cost_usd": 6}, lambda t: None, ["alert.spend_without_progress"]),
    ],
)
def test_a_notice_that_has_waited_is_sent_if_it_is_still_true(timeline, trouble, then, heard):
    channel = failing(t := timeline("outcome: [{file: /out.md}]"))
    t.send(**trouble)
    channel.wait(1)
    then(t)
    assert once_it_is_back(channel) == heard


def test_an_approval_that_has_been_decided_is_not_asked_for(timeline):
    channel = failing(t := timeline(ASKING))
    t.send("end", status="error")
    channel.wait(3)
    t.decide()
    assert once_it_is_back(channel) == ["run.failed"]


def test_a_brake_that_has_lifted_is_not_announced(timeline):
    channel = failing(t := timeline())
    for number in range(5):
        t.send("end", f"r{number}", status="error")
    assert "brake.on" in t.told()
    for number in range(4):
        t.do(controls.close_run, f"r{number}", "oncall")
    assert once_it_is_back(channel) == ["run.failed"]


def test_a_notice_that_its_service_refuses_does_not_hold_back_the_approval(timeline):
    refusal = UndeliveredError("HTTP 400", refused=True)
    channel = failing(t := timeline(ASKING), lambda notice: notice.type == "run.failed" and refusal)
    t.send("end", status="error")
    channel.wait(3)
    assert channel.types() == ["approval.requested"]
    assert t.read(queries.status)["undelivered"][0]["given_up"] == 1


def test_what_an_earlier_try_did_deliver_is_passed_to_the_next(timeline):
    channel = failing(t := timeline(), UndeliveredError("one of two targets failed", reached="first"))
    t.send("end", status="error")
    channel.serve()
    channel.failure = DOWN
    channel.wait(1)
    t.restart()
    assert t.read(lambda engine: engine.store.notices.first_due("ops", 0)).reached == "first"


@pytest.mark.parametrize(
    ("edited", "heard"),
    [("down up", [1, 0]), ("down", [1]), ("new up down", [0, 0, 1]), ("corrected up", [1, 0]), ("up", [0])],
)
def test_a_waiting_notice_stays_with_its_channel_when_the_list_is_edited(timeline, edited, heard):
    def channels(names):
        return f"#\n  pager: {[{'webhook': f'http://127.0.0.1:9/{name}'} for name in names.split()]}"

    t = timeline("owner: pager", channels("up down"))
    t.send("end", status="error")
    assert Channel(t, "pager").types() == ["run.failed"]
    t.reload("owner: pager", channels(edited))
    assert [len(Channel(t, "pager", position).types()) for position in range(len(heard))] == heard
    assert [each["error"] for each in t.read(queries.status)["undelivered"]] == ["the channel was removed"] * (
        not any(heard)
    )


@pytest.fixture
def two_owners(timeline):
    """Of one address, each with a notice to send."""
    t = timeline("", with_pager("when: always", "http://127.0.0.1:9/ops"))
    t.send("wait", "r1", dependency="input")
    t.send("wait", "r2", dependency="input", owner="pager")
    return t, Channel(t), Channel(t, "pager")


def test_retry_after_holds_all_that_is_for_that_address_also_after_a_restart(two_owners):
    t, ops, pager = two_owners
    ops.failure = UndeliveredError("HTTP 429", retry_after=90)
    ops.serve()
    ops.failure = None
    t.restart(down="30s")
    t.send("wait", "r3", dependency="input")
    assert (ops.serve(), pager.serve(), Channel(t, "pager", 1).types()) == (60, 60, ["run.waiting"])
    t.wait("60s")
    assert (len(ops.types()), len(pager.types())) == (2, 1)


def test_an_address_that_is_gone_is_sent_nothing_until_a_reload(two_owners):
    t, ops, pager = two_owners
    ops.failure = UndeliveredError("HTTP 410", gone=True)
    ops.serve()
    ops.failure = None
    t.send("wait", "r3", dependency="input")
    ops.wait(10)
    assert (len(ops.tries), pager.serve(), pager.tries) == (1, None, [])
    failing = t.read(queries.status)["undelivered"]
    assert [(each["given_up"], "410" in each["error"], "reload" in each["error"]) for each in failing] == [
        (2, True, True),
        (1, True, True),
    ]
    t.reload("")
    t.send("wait", "r4", dependency="input")
    assert ops.types() == ["run.waiting"]


FAILURES = [DOWN, DOWN, UndeliveredError("HTTP 429", retry_after=7), UndeliveredError("HTTP 503", retry_after=0)]
EVENTS = [
    {"kind": "wait", "dependency": "input"},
    {"kind": "resume"},
    {"kind": "claim"},
    {"kind": "claim"},
    {"kind": "tool", "name": "edit"},
    {"kind": "end", "status": "error"},
]
BUSY = """
owner: pager
mode: recover
outcome: [{file: /out.md}]
recovery: {max_per_day: 1000, approval_ttl: 20s, false_success: {nudge: true}, failed: {command: [wipe]}}
"""


def taken_apart(t, notice):
    """What a digest tells of, or else the notice itself."""
    if notice.type != "digest":
        return [notice]
    listed = {(each["run"], each["type"]) for each in notice.data["notices"]}
    parts = t.read(lambda engine: engine.store.notices.in_digest(notice.id))
    return [each for each in parts if (each.data["run"], each.type) in listed]


@pytest.mark.parametrize("seed", range(20))
def test_under_any_failures_an_incidents_notices_arrive_in_order_and_its_latest_last(timeline, seed):
    chance = random.Random(seed)
    t = timeline(BUSY, with_pager("when: always") + "brake: {runs: 1000}")
    channel, arrived, runs = Channel(t, "pager"), [], [f"r{number}" for number in range(chance.choice([2, 5, 25]))]

    def fail(notice):
        failure = chance.choice(FAILURES) if chance.random() < share else None
        if failure is None or chance.random() < 0.2:  # it was only the answer that was lost
            arrived.append(notice)
        return failure

    channel.failure, share = fail, 0.5
    for _ in range(80):
        share = chance.choice([0, 0.5, 1]) if chance.random() < 0.15 else share
        t.outcome = chance.choice(["pass", "fail", "fail"])
        t.send(run=chance.choice(runs), **chance.choice(EVENTS))
        if chance.random() < 0.02:
            t.restart()
        if chance.random() < 0.7:
            channel.wait(chance.choice([0, 0, 1, 4]))
    share = 0
    channel.wait(60, step=3)
    while pause := channel.serve():
        t.now += pause

    heard = defaultdict(list)
    for notice in {part.id: part for each in arrived for part in taken_apart(t, each)}.values():  # without repeats
        heard[notice.incident].append(notice.number)
    assert heard and all(numbers == sorted(numbers) for numbers in heard.values())
    for incident in t.read(queries.list_incidents, limit=1000)["incidents"]:
        latest = t.read(lambda engine, name=incident["id"]: engine.store.incidents.get(name)).notices
        if heard[incident["id"]][-1:] != [latest]:  # then the latest was no longer true, and nothing followed it
            assert incident["resolution"] in ("superseded", "ended") or incident["approval"]["status"] == "void"
