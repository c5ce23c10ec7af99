"""What the pages ask about tasks. The task `None` stands for the runs that have none. Nothing here changes anything."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from watchd.engine import queries
from watchd.engine.engine import Engine
from watchd.errors import RefusedError
from watchd.runs.results import Result
from watchd.tasks.schedule import Schedule
from watchd.tasks.task import Task
from watchd.units import timestamp
from watchd.views import result_view

ROWS = 200
_STRIP = 20
_Counts = dict[str | None, dict[str, int]]  # of open runs, by task and group
_firing_after = lru_cache(2 * ROWS)(Schedule.after)  # the first page asks for them all every few seconds


def definitions(engine: Engine) -> dict[str, Task]:
    """The daemon's own tasks, and those that only its workers define."""
    offered = {name: task for each in engine.catalog.of_workers.values() for name, task in each.tasks.items()}
    return offered | dict(engine.catalog.tasks)


def _open_by_task(engine: Engine) -> _Counts:
    by_task = groupby(sorted(engine.open.tally().items(), key=lambda it: it[0][0] or ""), key=lambda it: it[0][0])
    return {task: dict(queries.group_counts(dict(own))) for task, own in by_task}


def names(engine: Engine) -> list[str]:
    """Also of those that no config has any more, or whose worker has left, while they have recent results."""
    since = engine.now - engine.config.settings.retention
    recent = (name for name, at in engine.store.results.tasks().items() if at >= since)
    return sorted(
        {*definitions(engine), *filter(None, _open_by_task(engine)), *recent}, key=lambda it: (it.lower(), it)
    )


def rows(engine: Engine, page: int) -> dict[str, Any]:
    defined, listed = definitions(engine), list[str | None](names(engine))
    if None in (counts := _open_by_task(engine)) or engine.store.results.states_of_task(None, limit=1):
        listed.append(None)
    paging = queries.paging(len(listed), page, ROWS)
    shown, spent = listed[paging.skip : paging.skip + ROWS], engine.store.spending.by_task(engine.now)
    found = [_row(engine, name, defined.get(name or ""), spent.get(name or "", 0), counts) for name in shown]
    return {"rows": found, "paging": paging}


def _row(engine: Engine, name: str | None, task: Task | None, spent: float, counts: _Counts) -> dict[str, Any]:
    schedule = task.schedule if task else None
    return {
        "name": name,
        "removed": bool(name and not task),
        "always_on": bool(task and task.always_on),
        "strip": tuple(map(tuple, reversed(engine.store.results.states_of_task(name, limit=_STRIP)))),
        "counts": counts.get(name, {}),
        "next": schedule and timestamp(_next_firing(schedule, engine.now)),
        "spent": spent,
    }


def _next_firing(schedule: Schedule, now: float) -> float:
    due = _firing_after(schedule, now // 3600 * 3600)
    return due if due > now else schedule.after(now)


def show_task(engine: Engine, name: str | None, page: int) -> dict[str, Any]:
    task = definitions(engine).get(name) if name else engine.catalog.defaults
    counts, spent = _open_by_task(engine), engine.store.spending.of_the_day(name, engine.now)
    if name and not (task or name in counts or name in engine.store.results.tasks()):
        raise RefusedError(404, f"there is no task `{engine.world.hasher.name(name)}`")
    found = engine.store.results.of_task(name, skip=(page - 1) * queries.PAGE, limit=queries.PAGE + 1)
    offering = [each.id for each in engine.workers.records.values() if name in each.hello.offers.tasks]
    return {
        "row": _row(engine, name, task if name else None, spent, counts),
        "task": task,
        "offered": [engine.catalog.of_workers[each.key].tasks[name or ""] for each in offering],
        "workers": sorted({each.name for each in offering}),
        "open": queries.open_runs(engine, tasks=[name], limit=queries.FEW),
        "results": _results(engine, found[: queries.PAGE]),
        "page": page,
        "has_older": len(found) > queries.PAGE,
    }


def latest_results(engine: Engine) -> list[dict[str, Any]]:
    return _results(engine, engine.store.results.latest(limit=queries.FEW))


def _results(engine: Engine, results: list[Result]) -> list[dict[str, Any]]:
    """A result outlasts its run, and the run's page."""
    kept = engine.store.runs.kept([each.run for each in results])
    return [
        result_view(each) | {"has_page": each.run in kept, "seconds": each.ended_at - each.began_at} for each in results
    ]
