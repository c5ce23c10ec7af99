"""What pages and listings ask, through `Engine.read`. Nothing here changes anything."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from math import inf
from typing import Any, NamedTuple

from watchd.config.channels import channel_warnings
from watchd.engine import source_errors
from watchd.engine.engine import Engine
from watchd.engine.open_run import is_past_its_cap
from watchd.engine.world import Silence
from watchd.errors import RefusedError
from watchd.privacy.scrub import is_plain
from watchd.rules.summary import describe
from watchd.runs.identity import directory_of, values_of
from watchd.runs.incident import Approval
from watchd.runs.names import name_and_id, who
from watchd.runs.record import RunRecord
from watchd.store.listing import Filters
from watchd.store.open_runs import ALERT, FOR_A_PERSON, UP, Which
from watchd.units import timestamp
from watchd.verdicts.judge import as_of
from watchd.views import BY_ATTENTION, approval_view, incident_view, result_view, run_view

PAGE, FEW = 50, 10
_CANDIDATES = 5
_WEEK = 7 * 86400
_ALL = Filters()
_GROUPS = {"waiting_for_person": FOR_A_PERSON, "up": UP, "alert": ALERT}
_HISTORY_KEYS = ("at", "state", "reasons", "alerts", "summary")
_CHECK_KEYS = ("status", "missing", "version")


def find_run(engine: Engine, name: str, *, prefix: bool = False) -> RunRecord:
    """`prefix`: a person typed it, so it may be a beginning that no other run's id has. A program means the id."""
    hasher, typable = engine.world.hasher, bool(name) and is_plain(name)
    alias = hasher.name(name)
    if run := (engine.find(name) if typable else None) or engine.find(alias):
        return run
    found = [_exact_run(engine, each) for each in _ids_beginning_with(engine, name)] if prefix and typable else []
    if not found:
        raise RefusedError(404, f"there is no run `{alias}`")
    if len(found) > 1:
        listed = "; ".join(name_and_id(who(each, hasher)["name"], each.id) for each in found[:_CANDIDATES])
        more = "; and more" if len(found) > _CANDIDATES else ""
        raise RefusedError(404, f"several runs begin with `{alias}`, so give more of the id: {listed}{more}")
    return found[0]


def _ids_beginning_with(engine: Engine, prefix: str) -> list[str]:
    """Enough to tell whether there are more than an error lists."""
    unwritten = [name for name in engine.unwritten.runs if name.startswith(prefix)][: _CANDIDATES + 1]
    return list(dict.fromkeys([*unwritten, *engine.store.runs.beginning_with(prefix, limit=_CANDIDATES + 1)]))


def _exact_run(engine: Engine, name: str) -> RunRecord:
    if (run := engine.find(name)) is None:
        raise RefusedError(404, f"there is no run `{name}`")
    return run


def run_of(engine: Engine, approval: Approval) -> RunRecord:
    """Never by a prefix: if its run has been deleted, another must not stand in for it."""
    return _exact_run(engine, approval.run)


def _up_to_date(engine: Engine, run: RunRecord) -> RunRecord:
    """A run is judged only when its verdict could change, so its stored window may be old."""
    return as_of(run, engine.catalog, engine.downtime_of(run), engine.now)


def view_of(engine: Engine, run: RunRecord) -> dict[str, Any]:
    return run_view(_up_to_date(engine, run), engine.world.hasher)


def _name_of(engine: Engine, name: str | None) -> str | None:
    run = engine.runs.peek(name) if name else None
    return who(run, engine.world.hasher)["name"] if run else name


def find_approval(engine: Engine, name: str) -> Approval:
    if (approval := engine.store.incidents.approval(name)) is None:
        raise RefusedError(404, f"there is no approval `{engine.world.hasher.name(name)}`")
    return approval


def list_runs(
    engine: Engine,
    filters: Filters = _ALL,
    *,
    states: Sequence[str] = (),
    closed: bool = False,
    cursor: str = "",
    limit: int,
) -> dict[str, Any]:
    names = engine.store.runs.page(filters, states=states, closed=closed, after=cursor, limit=limit + 1)
    runs = [view_of(engine, run) for run in engine.runs.some(names[:limit])]
    return {"runs": runs, "next": names[limit - 1] if len(names) > limit else None}


def show_run(engine: Engine, name: str, *, traces: bool = False, prefix: bool = False) -> dict[str, Any]:
    run, store = find_run(engine, name, prefix=prefix), engine.store
    trails = store.incidents.trails(run.id)
    past = reversed(store.incidents.latest(run=run.id, limit=100))
    return view_of(engine, run) | {
        "why_no_task": engine.catalog.why_no_task(run),
        "history": [{key: entry[key] for key in _HISTORY_KEYS} for entry in store.runs.history(run.id)],
        "results": [result_view(each) for each in store.results.of_run(run.id)],
        "incidents": [incident_view(each) | {"trail": trails.get(each.id, [])} for each in past],
        **(store.runs.export(run.id) if traces else {}),
    }


def list_incidents(
    engine: Engine, filters: Filters = _ALL, *, closed: bool | None = None, cursor: str = "", limit: int
) -> dict[str, Any]:
    found = engine.store.incidents.page(filters, closed=closed, after=_place(cursor), limit=limit + 1)
    shown = [incident_view(each) | {"name": _name_of(engine, each.run), "task": task} for each, task in found[:limit]]
    last = found[limit - 1][0] if len(found) > limit else None
    return {"incidents": shown, "next": last and f"{last.opened_at!r}_{last.id}"}


def _place(cursor: str) -> tuple[float, str] | None:
    """It names no row, so it still holds when its incident has been deleted."""
    if not cursor:
        return None
    if match := re.fullmatch(r"([0-9]{1,12}\.[0-9]{1,20})_(\w+)", cursor):
        return float(match[1]), match[2]
    raise RefusedError(400, "cursor: give the `next` of the previous page")


def list_approvals(engine: Engine, *, status: str | None, limit: int) -> dict[str, Any]:
    """This list alone has whole directories, which are for operators."""
    found = engine.store.incidents.approvals(status=status, limit=limit)
    return {"approvals": [approval_view(each) | {"directory": each.directory} for each in found]}


def silence_view(engine: Engine, silence: Silence) -> dict[str, Any]:
    return asdict(silence) | {"until": timestamp(silence.until), "name": _name_of(engine, silence.run)}


def status(engine: Engine) -> dict[str, Any]:
    """Everything but the runs themselves that an operator should know at a glance."""
    return list_approvals(engine, status="pending", limit=1000) | status_without_approvals(engine)


def status_without_approvals(engine: Engine) -> dict[str, Any]:
    world, counts = engine.world, group_counts(engine.open.tally())
    return {
        "states": {state: counts[state] for state in BY_ATTENTION if counts[state]},
        "paused": world.pause and asdict(world.pause) | {"at": timestamp(world.pause.at)},
        "braked": world.brake.is_on,
        "silences": [silence_view(engine, each) for each in world.silences.values()],
        "undelivered": engine.store.notices.undelivered(engine.now - _WEEK),
        "channel_warnings": list(channel_warnings(engine.config.settings.owners)),
        "source_errors": source_errors.faults(engine.source_errors),
        "events": dict(+engine.stored),
        "skipped": dict(+engine.skipped),
        "workers": engine.workers.describe(engine.now),
        **engine.cluster.describe(),
    }


class Paging(NamedTuple):
    page: int
    pages: int
    found: int
    skip: int


def paging(found: int, page: int, size: int = PAGE) -> Paging:
    """Past the end, it gives the last page."""
    pages = max(1, -(-found // size))
    return Paging(page := min(page, pages), pages, found, (page - 1) * size)


def row_of(engine: Engine, run: RunRecord) -> dict[str, Any]:
    run = _up_to_date(engine, run)
    return run_view(run, engine.world.hasher) | {"alerts": _alerts(run)}


def _alerts(run: RunRecord) -> dict[str, str]:
    """Each alert's name, with the sentence that describes it."""
    assert run.verdict and run.window
    alerts = {name: describe(run.verdict.alert_summaries.get(name, ""), run.window) for name in run.verdict.alerts}
    return alerts | ({"cap_reached": run.cap.reached.text} if run.cap.reached and is_past_its_cap(run) else {})


def open_runs(
    engine: Engine,
    *,
    state: str = "",
    tasks: Sequence[str | None] = (),
    search: str = "",
    page: int = 1,
    limit: int = PAGE,
) -> dict[str, Any]:
    """The worst first. The counts follow the task and the search."""
    table, which = engine.open.table, Which(_GROUPS.get(state, 0), tuple(tasks), words=tuple(search.lower().split()))
    tally = table.tally(which._replace(flags=0)) if which.words else engine.open.tally()
    found = {key: count for key, count in tally.items() if not tasks or key[0] in tasks}
    counts, names = group_counts(found), list[str]()
    where = paging(_count(counts, state), page, limit)
    flagged = {key: count for key, count in found.items() if key[2] & which.flags}
    skip, chosen = where.skip, group_counts(flagged) if which.flags else counts
    for each in BY_ATTENTION if which.flags or not state else [state]:
        if skip < chosen[each] and len(names) < limit:
            names += table.latest(which._replace(state=each), skip=skip, limit=limit - len(names))
        skip = max(0, skip - chosen[each])
    return {"runs": [row_of(engine, run) for run in engine.runs.some(names)], "counts": counts, "paging": where}


def group_counts(tally: Mapping[tuple[str | None, str, int], int]) -> Counter[str]:
    """What pages count runs under, and find them by: their states, and `_GROUPS`."""
    counts: Counter[str] = Counter()
    for (_, state, flags), count in tally.items():
        for group in (state, *(name for name, flag in _GROUPS.items() if flags & flag)):
            counts[group] += count
    return counts


def _count(counts: Mapping[str, int], state: str) -> int:
    return sum(counts.get(each, 0) for each in ([state] if state else BY_ATTENTION))


def closed_runs(
    engine: Engine,
    *,
    state: str = "",
    tasks: Sequence[str | None] = (),
    search: str = "",
    before: float = inf,
    page: int = 1,
    limit: int = PAGE,
) -> dict[str, Any]:
    """The latest to close first, of a bounded number of those that closed before that time."""
    asked = partial(engine.store.closed_runs.search, tasks=tasks, words=search.lower().split(), state=state)
    found = asked(before=before, skip=(page - 1) * limit, limit=limit)
    if (where := paging(_count(found.counts, state), page, limit)).page != page:
        found = asked(before=before, skip=where.skip, limit=limit)
    rows = [row_of(engine, run) for run in engine.runs.some(found.runs)]
    return {"runs": rows, "counts": +Counter(found.counts), "paging": where, "older_than": found.older_than}


def run_page(engine: Engine, name: str) -> dict[str, Any]:
    """What its page shows beyond the API's view. Only operators may see `directory`."""
    run = find_run(engine, name, prefix=True)
    task, check, named = engine.catalog.task_of(run), run.outcome.check, run.identity.named_task
    current = check if check and check.stops == run.turn.stops else None
    return {
        "run": show_run(engine, run.id) | {"alerts": _alerts(_up_to_date(engine, run))},
        "curve": list(run.cost.chart.points),
        "task": task,
        "own_task": engine.catalog.tasks.get(run.task or ""),
        "values": values_of(run, task),
        "check": current and {"at": timestamp(current.at), **{key: getattr(current, key) for key in _CHECK_KEYS}},
        "checked_on": run.outcome.probed_on,
        "directory": directory_of(run, task),
        "named_task": None if run.task else named,
        "named_task_exists": named in engine.catalog.for_run(run).tasks,
    }
