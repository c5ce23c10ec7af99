"""Reports for timelines, and results that are stored without a run."""

from itertools import count

from watchd.reports.period import Period, parse_period
from watchd.runs.results import Result
from watchd.store.database import read_report

_NUMBERS = count()


def report(t, since="900d", until=None, timezone=None, task=None):
    return read_report(t.config.settings.database, parse_period(since, until, timezone, t.now + 1), task)


def total(t, *names):
    figures = report(t)["total"]
    return tuple(figures[name] for name in names)


def result(at, state="complete", task="job", cost_usd=1, actions=(), **more):
    run = f"run-{next(_NUMBERS)}"
    fields = {"reason": "why", "summary": f"It is {state}.", "cost_usd": cost_usd, "actions": list(actions)}
    return Result(f"{run} 0", run, task, None, "native", at - 1, at, state, **fields | {"recovered": 0} | more)


def report_of(store, url, results, period: Period, task=None):
    """Of these results alone."""
    with store.transaction():
        store._db.exec_driver_sql("DELETE FROM results")
        store.results.save(results)
    return read_report(url, period, task)
