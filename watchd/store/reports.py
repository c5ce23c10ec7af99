"""Adds up the stored results. The queries follow the order of `ix_results_report`, so that SQLite need not sort."""

import heapq
from collections.abc import Iterator
from datetime import date
from operator import attrgetter, itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from watchd.reports.figures import FAILED, MICRO, WASTED, Failure, Tally, add_up, report_of
from watchd.reports.period import Period
from watchd.store.records import Records
from watchd.store.results import utc_day
from watchd.store.schema import results

_COSTLIEST = 5
_r = results.c


def _tallies(*more: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """For a part of one UTC day: each task, the cost of its costliest failure, and the fields of its `Tally`."""
    kind = (_r.task, _r.state, _r.actions, _r.recovered, _r.cost_estimated)
    dollars = (
        func.count(_r.cost_usd).label("priced"),
        func.count(_r.cost_usd).filter(_r.unpriced_calls > 0).label("partly"),
        func.sum(_r.cost_usd).label("usd"),
        func.max(_r.cost_usd).label("most"),
    )
    alike = (
        select(*kind, func.count().label("turns"), *dollars)
        .where(_r.utc_day == bindparam("day"), _r.ended_at >= bindparam("start"), _r.ended_at < bindparam("end"), *more)
        .group_by(*kind)
        .subquery()
        .c
    )
    complete, wasted = alike.state == "complete", alike.state.in_(WASTED)
    quotes = func.length(alike.actions) - func.length(func.replace(alike.actions, '"', ""))  # two for each action
    micros = func.round(alike.usd * MICRO)
    sums = Tally(
        turns=_sum(alike.turns),
        complete=_sum(alike.turns, complete),
        false_success=_sum(alike.turns, alike.state == "false_success"),
        failed=_sum(alike.turns, alike.state.in_(FAILED)),
        actions=_sum(alike.turns * (quotes // 2)),
        recovered=_sum(alike.turns, complete & (quotes + alike.recovered > 0)),
        priced=_sum(alike.priced),
        priced_waste=_sum(alike.priced, wasted),
        partly_priced=_sum(alike.partly),
        estimated=_sum(alike.priced, alike.cost_estimated),
        cost=_sum(micros),
        waste=_sum(micros, wasted),
    )
    columns: list[Any] = [alike.task, func.max(alike.most).filter(wasted), *sums]
    return select(*columns).group_by(alike.task)


def _sum(value: ColumnElement[Any], where: ColumnElement[bool] | None = None) -> Any:
    return func.coalesce(func.sum(value) if where is None else func.sum(value).filter(where), 0)


def _by_utc_day(start: float, end: float) -> Iterator[dict[str, float]]:
    for day in range(utc_day(start), utc_day(end) + 1):
        if day * 86400 < end:
            yield {"day": day, "start": max(start, day * 86400), "end": min(end, (day + 1) * 86400)}


class Reports(Records):
    def report(self, period: Period, task: str | None = None) -> dict[str, Any]:
        """It adds up between its queries, as a long stretch of Python would hold up the daemon's other threads."""
        query = _tallies() if task is None else _tallies(_r.task == task)
        days: dict[date, Tally] = {}
        tasks: dict[str | None, Tally] = {}
        # The costliest failures can only be among those of the tasks and days that have the costliest.
        places: list[tuple[float, str | None, dict[str, float]]] = []
        for day, start, end in period.days():
            tallies = []
            for part in _by_utc_day(start, end):
                for name, most, *sums in self._db.execute(query, part).all():
                    tallies.append(tally := Tally(*map(int, sums)))
                    tasks[name] = add_up([tasks.get(name, Tally()), tally])
                    places.append((most or 0, name, part))
            days[day], places = add_up(tallies), heapq.nlargest(_COSTLIEST, places, key=itemgetter(0))
        failures = [failure for _, name, part in places for failure in self._costliest(name, **part)]
        return report_of(period, days, tasks, heapq.nlargest(_COSTLIEST, failures, key=attrgetter("cost_usd")))

    def task_names(self) -> list[str]:
        return list(self._db.scalars(select(_r.task).where(_r.task.is_not(None)).distinct()))

    def _costliest(self, task: str | None, day: float, start: float, end: float) -> list[Failure]:
        query = (
            select(*(_r[name] for name in Failure._fields))
            .where(_r.utc_day == day, _r.task == task, _r.state.in_(WASTED), _r.cost_usd > 0)
            .where(_r.ended_at >= start, _r.ended_at < end)
            .order_by(_r.cost_usd.desc(), _r.ended_at, _r.id)
        )
        return [Failure(*row) for row in self._db.execute(query.limit(_COSTLIEST))]
