"""Turns what an OTLP request holds into events: which run each record belongs to, and where runs begin and end."""

from operator import attrgetter

from watchd.adapter import Event, Redactor, toolkit
from watchd.adapter.bounded import Recent

from . import declared, dialects, steps
from .agents import Agents
from .dialects import CONVENTIONS, DIALECTS, FOREIGN_SCOPES, SpanRole
from .memory import Beginning, Ending, TraceMemory
from .model_calls import ModelCalls
from .records import Attributes, Beat, Export, LogRecord, Span, first, name

_REMEMBERED = 20_000
_SPANS_REMEMBERED = 30_000
_RUNS_PER_PROCESS = 1000  # the latest, for which its metrics are a heartbeat
_REPEAT_START_S = 60  # in case the run has been deleted since, or a worker's daemon had no room for it
_Part = list[tuple[Span, SpanRole | None]]  # the spans of one trace in one request


class Translator:
    def __init__(self, hasher: Redactor) -> None:
        self._hasher = hasher
        # Processes that share a trace may each name a run of their own, so that name is part of the key.
        self._traces: Recent[tuple[str | None, str], TraceMemory] = Recent(_REMEMBERED)
        self._calls: Recent[tuple[str | None, str], ModelCalls] = Recent(_SPANS_REMEMBERED)
        self._agents: Recent[str, Agents] = Recent(_REMEMBERED)  # by run
        self._endings: Recent[str, Ending] = Recent(_REMEMBERED)  # by run
        self._unfinished: Recent[tuple[str | None, str], str] = Recent(toolkit.MAX_RUNS)  # runs, grouped by process

    def events(self, export: Export) -> list[Event]:
        parts: dict[tuple[str | None, str], _Part] = {}
        for span in sorted(export.spans, key=attrgetter("end")):
            if not span.scope.startswith(FOREIGN_SCOPES):
                role = dialects.ROLES.get(str(first(span.attributes, dialects.OPERATION)))
                parts.setdefault((name(span.resource.get(declared.RUN)), span.trace), []).append((span, role))
        events: list[Event] = []
        hosts: set[str | None] = {None}  # each needs a `start` to name it, or the request may pass for a local one
        for key, part in parts.items():
            calls = self._calls.get(key) or ModelCalls()
            if trace := self._traces.get(key) or _new_trace(part):
                calls.add(part)
                events += self._read_part(self._traces.put(key, trace), part, calls, export, hosts)
            else:  # these may yet turn out to lie between two model spans
                calls.add([each for each in part if each[1] is None])
            if len(calls.tree.nodes) <= _SPANS_REMEMBERED:
                self._calls.put(key, calls, weight=len(calls.tree.nodes) + 1)
            else:
                self._calls.pop(key)
        for record in export.logs:
            events += self._read_log(record, export)
        return events + self._heartbeats(export.beats)

    def _read_part(
        self, trace: TraceMemory, part: _Part, calls: ModelCalls, export: Export, hosts: set[str | None]
    ) -> list[Event]:
        part.sort(key=lambda each: each[0].is_root)  # JavaScript's clock can end a root before its last child
        head, events = part[0][0], []
        if (process := _process(head.resource)) and any(role for _, role in part):
            self._unfinished.put((process, trace.run), trace.run, group=process)
        host = name(head.resource.get("host.name"))
        if not trace.stored_at or head.end - trace.stored_at > _REPEAT_START_S or host not in hosts:
            events += self._first_events(trace, part, export)
            hosts.add(host)
        agents = self._agents.get(trace.run) or Agents()
        for span, role in part:
            trace.task = trace.task or declared.setting(span, declared.TASK)
            if span.end > trace.latest_at:
                trace.latest_at = span.end
            node = calls.tree.nodes[span.id]
            agent = agents.agent_of(node) if role in ("model", "tool") else None
            found = [("", event)] if (event := calls.event(span, node, trace.run)) else []
            for slot, event in found + self._read_span(span, role, trace, export):
                event.agent = agent if event.kind == "tool" else None
                event.at = trace.latest_at if slot == "stop" else span.end
                event.origin = f"{trace.id}{span.id}{slot}"
                events.append(event)
        self._agents.put(trace.run, agents, weight=len(agents) + 1)
        retry_of = declared.setting(head, declared.RETRY_OF)
        for event in events:
            event.task, event.retry_of = trace.task, retry_of
        return events

    def _first_events(self, trace: TraceMemory, part: _Part, export: Export) -> list[Event]:
        """Any request may be the first to be stored, so each has them until one is. They count once."""
        began = min(span.start or span.end for span, _ in part)
        events = [start(trace.run, part[0][0].resource, began, f"trace {trace.id}")]
        events[0].origin = f"{trace.id}:{trace.run}"
        if trace.run != trace.id and (kind := trace.begins or self._beginning(trace, part)):
            trace.begins = kind
            events.append(Event(run=trace.run, kind=kind, at=began, origin=f"{trace.id}:begin:{trace.run}"))
        if trace.begins or trace.run == trace.id:
            export.begun.append(trace)
        return events

    def _beginning(self, trace: TraceMemory, part: _Part) -> Beginning | None:
        """A new trace in a known run is a new request, unless it carries on from a pause."""
        span, role = next(((span, role) for span, role in part if role), part[0])
        if role is None or (role != "agent" and not span.parent):
            return None
        before = self._endings.get(trace.run) or Ending()
        # Only a resumed invocation runs a tool before it has asked the model.
        if before.paused or (before.paused is None and role == "tool"):
            trace.held_calls = before.calls
            return "resume"
        return "turn" if declared.ends_its_run(span) else "resume"

    def _read_span(
        self, span: Span, role: SpanRole | None, trace: TraceMemory, export: Export
    ) -> list[tuple[str, Event]]:
        """Each event, with a name that is unique within the span."""
        dialect, found = DIALECTS.get(span.scope, CONVENTIONS), []
        if dialect.interrupt and span.attributes.get(dialects.ERROR) == dialect.interrupt:
            span.failed, span.attributes = False, {**span.attributes, dialects.ERROR: None}
            trace.waiting = True
            found.append(("pause", _pause(span, trace)))
        elif role == "model":
            steps.note_model_call(span, trace)
        elif role == "tool":
            if event := steps.tool(span, trace, dialect, self._hasher):
                found.append(("", event))
        elif role == "agent":
            trace.ending = steps.ending(span, trace, dialect)
        if not declared.FACTS.isdisjoint(span.attributes):
            found += [(event.kind, event) for event in self._declared(span.attributes, trace, export)]
        if role in ("agent", None) and span.is_root and (event := self._stop(span, trace)):
            found.append(("stop", event))
        return found

    def _declared(self, attributes: Attributes, trace: TraceMemory, export: Export) -> list[Event]:
        events = declared.events(attributes, trace.run, self._hasher, export)
        for event in events:
            if event.kind in ("wait", "resume"):
                trace.waiting = event.kind == "wait"
            trace.claimed |= event.kind == "claim"
        return events

    def _stop(self, root: Span, trace: TraceMemory) -> Event | None:
        """Only a root ends an invocation: any other agent span may be a subagent's."""
        if not (trace.ending or trace.model_at or trace.tool_at):
            return None
        ending = trace.ending or Ending()
        if steps.has_failed(root) and not ending.failed:
            ending = steps.ending(root, trace, CONVENTIONS)
        if trace.waiting and not ending.failed:
            self._endings.put(trace.run, Ending(paused=True))
            return None
        self._endings.put(trace.run, ending)
        if ending.paused:
            return _pause(root, trace)
        if not declared.ends_its_run(root):
            return None
        self._unfinished.pop((_process(root.resource), trace.run))
        # The caller in another process may be an agent that carries on, so a root with a parent proves less.
        if ending.failed:
            return None if root.parent else Event(run=trace.run, kind="end", status="error", reason=ending.error)
        unsure = ending.paused is None or bool(root.parent)
        return Event(run=trace.run, kind="claim", maybe_paused=unsure and not trace.claimed)

    def _read_log(self, record: LogRecord, export: Export) -> list[Event]:
        """Only declarations. What a log says of a model call, its span says too."""
        if not declared.facts(record.attributes):
            return []
        named = record.text(declared.RUN)
        trace = self._traces.get((named, record.trace or ""))
        if trace is None:
            run = named or name(first(record.attributes, dialects.SESSION)) or record.trace
            if run is None:
                export.rejected += 1
                return []
            trace = TraceMemory(record.trace or "", run)
            if record.trace:
                self._traces.put((named, record.trace), trace)
        events = self._declared(record.attributes, trace, export)
        for event in events:
            event.at, event.id = record.at, f"{event.kind}:{record.at}:{event.value}" if record.at else None
            event.task, event.retry_of = record.text(declared.TASK), record.text(declared.RETRY_OF)
        return events

    def _heartbeats(self, beats: list[Beat]) -> list[Event]:
        events: dict[str, Event] = {}
        # An export has many metrics, and one resource for each process.
        for beat in {id(beat.resource): beat for beat in beats if not beat.scope.startswith(FOREIGN_SCOPES)}.values():
            named, task = name(beat.resource.get(declared.RUN)), name(beat.resource.get(declared.TASK))
            for run in [named] if named else self._unfinished.of(_process(beat.resource) or "")[-_RUNS_PER_PROCESS:]:
                key = f"beat:{beat.at}" if beat.at else None
                events[run] = Event(run=run, kind="heartbeat", at=beat.at, id=key, task=task)
        return list(events.values())


def start(run: str, resource: Attributes, at: float | None, evidence: str) -> Event:
    service = name(resource.get("service.name"))
    labels = {"service": service} if service else None
    return Event(run=run, kind="start", at=at, host=name(resource.get("host.name")), labels=labels, evidence=evidence)


def _new_trace(part: _Part) -> TraceMemory | None:
    """None unless it is about an agent. The run that a trace gets here, it keeps."""
    named = next((run for span, _ in part if (run := declared.setting(span, declared.RUN))), None)
    # The outermost span that has a session names it, as a subagent may have one of its own.
    sessions = (name(first(span.attributes, dialects.SESSION)) for span, _ in reversed(part))
    run = named or next(filter(None, sessions), None)
    for span, role in part:
        if role == "agent" or (role and (span.parent or run)) or declared.facts(span.attributes):
            return TraceMemory(span.trace, run or span.trace)
    return None


def _pause(span: Span, trace: TraceMemory) -> Event:
    # A pause outlives its process. Where that process is watched, only a declared wait would too.
    key = "otel/pause" if declared.ends_its_run(span) else ""
    return Event(run=trace.run, kind="wait", key=key, dependency="approval", reason="its framework paused it")


def _process(resource: Attributes) -> str | None:
    pid = resource.get("process.pid")
    return name(resource.get("service.instance.id")) or (name(f"{resource.get('host.name')}:{pid}") if pid else None)
