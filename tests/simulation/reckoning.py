"""What must have come about once the faults have stopped."""

from collections import Counter

from watchd.engine import queries

from .agents import FATES
from .ledger import BrokenPromiseError


def is_unsettled(world):
    try:
        _everything_has_come_to_rest(world)
    except BrokenPromiseError:
        return True
    return False


def close_the_books(world):
    """From the database alone, as a new daemon would find it."""
    _everything_has_come_to_rest(world)
    world.daemon.restart()
    for agent in world.agents.values():
        _no_event_is_lost(world, agent)
    for channel, notices in world.ledger.notices.items():
        once = ("run.waiting", "approval.requested", "digest")  # each wait and each approval has its own
        told = Counter((each.data.get("incident"), each.type) for each in notices.values() if each.type not in once)
        again = [kind for (incident, kind), times in told.items() if incident and times > 1]
        world.ledger.check(not again, "notified_once", f"{channel} got {again} more than once")


def _no_event_is_lost(world, agent):
    check, sent = world.ledger.check, world.ledger.runs[agent.run].events
    acknowledged = {data["id"]: data for data in agent.acknowledged}
    check(acknowledged.keys() <= sent.keys(), "nothing_lost", f"{agent.run}: acknowledged before it was committed")
    wanted = sorted((data["kind"], data["at"]) for data in sent.values() if data["kind"] != "heartbeat")  # not kept
    events = world.daemon.ask(lambda engine: list(engine.store.runs.events_of(agent.run)))
    stored = sorted((event.kind, event.at) for _, event in events)
    check(stored == wanted, "nothing_lost", f"{agent.run} has the events {stored}, not {wanted}")
    kinds = Counter(data["kind"] for data in sent.values())
    totals = world.daemon.ask(lambda engine: queries.show_run(engine, agent.run))["totals"] if sent else Counter()
    counted = (totals["tool_calls"], totals["model_calls"]) == (kinds["tool"], kinds["usage"])
    check(counted, "nothing_lost", f"{agent.run} has the totals {totals}, for {kinds}")


def _everything_has_come_to_rest(world):
    ledger = world.ledger
    for name, record in ledger.incidents.items():
        observed = world.tasks[world.agents[record.run].task]["mode"] == "observe"
        if not (record.observed or observed or (record.silenced and record.closed) or _is_no_longer_news(world, name)):
            for channel in ("ops", 0), ("ops", 1):
                told = any(_tells_of(each, name, record.run) for each in ledger.notices[channel].values())
                ledger.check(told, "owner_hears", f"{channel} has not heard of {record.run}'s incident {name}")
    for agent in world.agents.values():
        _has_its_true_state(world, agent)
    for run in world.daemon.open_runs.values():
        incident = run.incident
        if incident and incident.action and incident.turn == run.turn.number:
            over = incident.escalated and not incident.executing
            ledger.check(over, "comes_to_rest", f"{run.id}'s action has neither worked nor escalated")
        pending = incident and incident.approval and incident.approval.status == "pending"
        ledger.check(not pending, "comes_to_rest", f"{run.id}'s approval has not expired")


def _is_no_longer_news(world, name):
    """Its notice may have waited for a dead channel until the run had moved on, with no work lost."""
    incident = world.daemon.ask(lambda engine: engine.store.incidents.get(name))
    passing = incident.cause in ("waiting", "stuck", "uncertain", "repeating") and not incident.action
    return incident.resolution == "closed" or (passing and incident.resolution in ("ended", "superseded"))


def _tells_of(notice, incident, run):
    return notice.data.get("incident") == incident or any(each["run"] == run for each in notice.data.get("notices", []))


def _has_its_true_state(world, agent):
    task, told = world.tasks[agent.task], world.ledger.runs[agent.run]
    world.ledger.check(agent.turn == len(agent.fates), "comes_to_rest", f"{agent.run} is still at work")
    if task["policy"] == "reckless" or told.closed:
        return
    if agent.finished or (agent.fate == "errs_when_done" and told.actions and told.state == "complete"):
        wanted = {"complete"}
    elif agent.helped or agent.retry_of:
        return
    elif agent.fate == "dies" and not (agent.local or "heartbeat" in task):
        wanted = {"uncertain"}  # nothing tells its death from a long thought
    elif agent.fate == "mumbles" and ("progress" in task or agent.workspace.progress):
        wanted = {"stuck"}
    else:
        wanted = {FATES[agent.fate]}
    if not agent.local and any(each.task == agent.task for each in world.agents.values() if each is not agent):
        wanted |= {"uncertain", *["failed"] * (agent.fate == "errs_when_done")}  # they may share one directory
    world.ledger.check(told.state in wanted, "comes_to_rest", f"{agent.run} {agent.fate}, but is {told.state}")
