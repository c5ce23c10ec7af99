"""Holds each commit and each action against the truth, from its own record of what watchd has been told.

A commit is one instant. Something is forbidden only if it was so both before and after it.
"""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

from watchd.tasks.recovery import FAILING

from .configs import APPROVAL_TTL, BRAKE

BRAKE_WITHIN = 500  # somewhat less than watchd's, whose dates go back with the clock


class BrokenPromiseError(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


@dataclass
class Told:
    """What has been committed about one run. Numbers in `latest` count commits."""

    events: dict = field(default_factory=dict)
    latest: dict = field(default_factory=lambda: defaultdict(int))
    turn: int = 1
    passed_turn: int = 0
    progress: int = 0
    state: str | None = None
    state_at: float = 0
    states: set = field(default_factory=set)  # in the latest commit
    closed: bool = False
    actions: int = 0


@dataclass
class Record:
    """Of one incident."""

    run: str
    causes: dict = field(default_factory=dict)  # each with the commit that found it
    observed: bool = False  # its task was in observe mode at some time
    silenced: bool = False  # at some time
    closed: bool = False
    deeds: Counter = field(default_factory=Counter)
    unknown: bool = False  # the action's result
    asked_at: tuple | None = None  # for its latest approval, by both clocks


class Promises:
    def check(self, holds, promise, detail):
        if not holds:
            raise BrokenPromiseError(promise, detail)


class Ledger(Promises):
    def __init__(self, world):
        self.world, self.commits, self.paused = world, 0, False
        self.runs, self.incidents, self.troubled = defaultdict(Told), {}, {}
        self.notices = defaultdict(dict)  # by channel and id
        self._silences, self._decisions, self._grants, self._per_task = {}, set(), [], Counter()
        self._tasks_before, self._holds, self._started = world.tasks, {}, {}

    # What goes into a commit.

    def stored(self, agent, data):
        told, kind = self.runs[agent.run], data["kind"]
        if data["id"] in told.events:
            return
        self.world.note(f"{agent.run} stored {kind} #{data['id']}")
        told.events[data["id"]] = data
        told.latest["contact"] = told.latest[kind] = self.commits
        if kind == "turn":
            told.turn = max(told.turn, data["true_turn"])
        # The first of a loop's steps is as new as any other.
        if kind == "progress" or (kind == "tool" and (data["name"] == "edit" or not told.latest["login"])):
            told.latest["gain"] = told.latest[data.get("name")] = self.commits

    def saw(self, agent, probe, value):
        told = self.runs[agent.run]
        self.world.note(f"{agent.run} {probe} probe saw {value}")
        if probe == "outcome" and value:
            told.passed_turn = max(told.passed_turn, value)
        elif probe == "progress" and value > told.progress:
            told.progress, told.latest["gain"] = value, self.commits

    def set_pause(self, on):
        self.world.note(f"paused: {on}")
        self.paused = on
        for holds in self._holds.values():
            holds.discard("paused")

    def silence(self, task, seconds):
        self.world.note(f"{task} is silenced for {seconds:.1f} s")
        clock = self.world.clock
        self._silences[task] = [*self._silences.get(task, []), (clock.true + seconds, clock.wall + seconds)]

    def decided(self, approval, approve):
        self.world.note(f"{approval['run']} approval {approval['id']} is decided: {approve}")
        self.check(approval["id"] not in self._decisions, "only_with_approval", f"{approval['id']} was decided twice")
        self._decisions.add(approval["id"])
        self.world.counts["decisions"] += 1
        if approve:
            self._grants.append(approval)

    @contextmanager
    def commit(self, effects):
        self.commits += 1
        self._tasks_before = self.world.tasks
        self._holds = {name: self._holds_on(agent) for name, agent in self.world.agents.items()}
        self._excuse()
        for told in self.runs.values():
            told.states = {told.state}
        yield
        for stage, facts in effects.lines:
            self._take(stage, facts)
        self._excuse()
        for name, agent in self.world.agents.items():
            told = self.runs[name]
            self._holds[name] &= self._holds_on(agent)
            unearned = told.state == "complete" and told.passed_turn < told.turn
            self.check(not unearned, "complete_is_earned", f"{name} is complete, but turn {told.turn} has not passed")

    def _holds_on(self, agent):
        clock, told = self.world.clock, self.runs[agent.run]
        ends = self._silences.get(agent.task, [])
        # It must be on if enough of all the runs there are have newly failed in this one's way.
        alike = [state for state in FAILING if (state == "false_success") == (told.state == "false_success")]
        recent = [each for each in self.runs.values() if clock.aged - each.state_at < BRAKE_WITHIN and not each.closed]
        failing = sum(each.state in alike for each in recent)
        holds = {
            "waiting": agent.waiting in told.events,
            "paused": self.paused,
            "silenced": any(clock.true < true and clock.wall < wall for true, wall in ends),
            "mode": self.world.tasks[agent.task]["mode"] != "recover",
            "braked": failing >= BRAKE["runs"] and failing > BRAKE["share"] * len(self.runs),
        }
        return {name for name, held in holds.items() if held}

    def _excuse(self):
        for record in [each for each in self.incidents.values() if not each.closed]:
            self._note_muting(record)

    def _note_muting(self, record):
        task, clock = self.world.agents[record.run].task, self.world.clock
        record.silenced |= any(clock.true < true or clock.wall < wall for true, wall in self._silences.get(task, []))
        record.observed |= "observe" in (self.world.tasks[task]["mode"], self._tasks_before[task]["mode"])

    # What comes out of it.

    def _take(self, stage, facts):
        if "run" not in facts or facts["run"] is None:
            return
        name, code = facts["run"], facts.get("code")
        self.world.note(f"{name} {stage}: {code or (facts['state'], facts['reasons'])}")
        if stage == "state":
            self._verdict(self.world.agents[name], facts["state"])
            return
        incident = facts["incident"]
        record = self.incidents.setdefault(incident, Record(name))
        self._note_muting(record)
        self.troubled[name] = incident
        if stage == "verdict":
            record.causes[code] = self.commits
        elif (stage, code) == ("approval", "requested"):
            record.asked_at = self.world.clock.true, self.world.clock.wall
        elif (stage, code) == ("action", "started"):
            self._started[name] = incident
        elif (stage, code) == ("action", "restarted"):
            record.unknown |= not record.deeds["undo"]
        elif stage == "closed":
            record.closed, self.runs[name].closed = (
                True,
                code in ("replaced", "expired") or name not in self.world.daemon.open_runs,
            )
            del self.troubled[name]
            self._closed(record, code)

    def _verdict(self, agent, state):
        told = self.runs[agent.run]
        if state != told.state:
            told.state, told.state_at = state, self.world.clock.aged
        told.states.add(state)
        self.world.counts[state] += 1
        judged_fairly = self.world.tasks[agent.task]["policy"] == "default"
        wolf = agent.healthy and judged_fairly and state in FAILING
        self.check(not wolf, "healthy_left_alone", f"{agent.run} is healthy, and was called {state}")

    def _closed(self, record, how):
        told = self.runs[record.run]
        self.world.counts[how] += 1
        if how == "replaced":
            retries = [self.runs[each.run] for each in self.world.agents.values() if each.retry_of == record.run]
            shown = any(each.passed_turn or each.latest["gain"] for each in retries)
            self.check(shown, "resolved_on_evidence", f"no retry of {record.run} has got anywhere")
        if how != "resolved" or told.passed_turn >= told.turn:
            return
        for cause, since in record.causes.items():
            signs = {
                "false_success": [],
                "stuck": ["gain"],
                "failed": ["gain"],
                "unreachable": ["contact"],
                "waiting": ["resume", "turn", "end", "wait"],
            }.get(cause)
            shown = signs is None or any(told.latest[sign] >= since for sign in signs)
            self.check(shown, "resolved_on_evidence", f"nothing shows that {record.run} is no longer {cause}")

    def heard(self, channel, notice):
        self.notices[channel][notice.id] = notice
        self.world.note(f"{notice.data['run']} {notice.type} reaches {channel}")

    def acted(self, run, incident, kind, shown):
        """Something has really been done to the run."""
        agent, told, incident = self.world.agents[run], self.runs[run], incident or self._started.get(run)
        record, deed = self.incidents[incident], "undo" if kind == "undo" else "action"
        self.world.note(f"{run} gets {kind}: {shown}")
        self.world.counts[deed] += 1
        record.deeds[deed] += 1
        self.check(record.deeds[deed] == 1, "acts_once", f"{run} got a second {deed} for one incident")
        self.check("waiting" not in self._holds[run], "never_while_waiting", f"{run} got {kind} while it waits")
        self.check(not self._holds[run], "never_while_held", f"{run} got {kind} despite {self._holds[run]}")
        self.check(told.states & set(FAILING), "never_while_uncertain", f"{run} got {kind} while {told.state}")
        if deed == "undo":
            self.check(not record.unknown, "acts_once", f"{run}: an action with an unknown result was undone")
            return
        self.check(not agent.healthy or self._is_reckless(agent), "healthy_left_alone", f"{run} is healthy")
        self._within_limits(agent, told)
        if self._needs_approval(agent, kind, shown):
            self._spend_approval(run, incident, shown)

    def _is_reckless(self, agent):
        return self.world.tasks[agent.task]["policy"] == "reckless"

    def _within_limits(self, agent, told):
        limits = self.world.tasks[agent.task]["recovery"]
        told.actions += 1
        self._per_task[agent.task] += 1
        self.check(not agent.retry_of, "acts_once", f"the retry {agent.run} was retried")
        self.check(told.actions <= limits["max_attempts"] * told.turn, "acts_once", f"{agent.run} is past its attempts")
        self.check(self._per_task[agent.task] <= limits["max_per_day"], "acts_once", f"{agent.task} is past its cap")

    def _needs_approval(self, agent, kind, shown):
        configured = [
            each for tasks in (self._tasks_before, self.world.tasks) for each in tasks[agent.task]["recovery"].values()
        ]
        reversible = any(
            isinstance(each, dict) and each.get("reversible") and each["command"][0] == shown.split()[0]
            for each in configured
        )
        return kind != "nudge" and not reversible

    def _spend_approval(self, run, incident, shown):
        grants = [each for each in self._grants if each["incident"] == incident and shown in each["action"]]
        self.check(grants, "only_with_approval", f"nobody approved `{shown}` for {run}")
        grant = grants[-1]
        self._grants.remove(grant)
        self.world.counts["approved"] += 1
        clock, (true, wall) = self.world.clock, self.incidents[incident].asked_at
        age = min(clock.true - true, clock.wall - wall)  # watchd cannot know which of them is right
        self.check(age < APPROVAL_TTL, "only_with_approval", f"the approval for {run} is {age:.0f} s old")
