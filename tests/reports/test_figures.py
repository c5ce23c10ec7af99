"""The figures, the days and the amounts of a report, against sums that are worked out here."""

import re
from collections import Counter
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from alembic import command
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.reports.figures import report_of, result
from watchd.errors import BadInputError
from watchd.reports import wording
from watchd.reports.figures import Tally, add_up
from watchd.reports.period import Period, parse_period
from watchd.store import postgresql, sqlite
from watchd.store.database import Store, read_report
from watchd.store.migrations.run import _migrations
from watchd.units import parse_time, timestamp

NOW = parse_time("2026-12-29T12:00:00Z")
WEEK = Period(NOW - 7 * 86400, NOW)
COUNTS_AS = {"complete": "complete", "false_success": "false_success", "ended": "unverified", "uncertain": "unverified"}
COUNTS_AS |= dict.fromkeys(["failed", "stuck", "unreachable"], "failed")
# Days on which the clocks change: by an hour, by half an hour, at midnight, and by a whole day.
CHANGES = [
    ("Europe/Berlin", "2026-03-29", 23),
    ("Europe/Berlin", "2026-10-25", 25),
    ("Australia/Lord_Howe", "2026-10-04", 23.5),
    ("America/Havana", "2026-03-08", 23),
    ("America/Havana", "2026-11-01", 25),
    ("America/Santiago", "2026-04-04", 25),
    ("Pacific/Apia", "2011-12-29", 24),
]
TURNS = st.fixed_dictionaries(
    {
        "at": st.integers(-300, 300).map(lambda quarters: quarters * 900),  # often on the very edge of a day
        "state": st.sampled_from(list(COUNTS_AS)),
        "task": st.sampled_from([None, "a", "b", "A"]),
        "cost_usd": st.none() | st.integers(0, 10**9).map(lambda micros: micros / 1e6),
        "actions": st.lists(st.sampled_from(["nudge", "command"]), max_size=3),
    }
)


def expected(turns):
    def dollars(some):
        known = [Decimal(str(each.cost_usd)) for each in some if each.cost_usd is not None]
        return None if some and not known else float(sum(known))

    counts = Counter(COUNTS_AS[each.state] for each in turns)
    return {"turns": len(turns), **{name: counts[name] for name in COUNTS_AS.values()}} | {
        "actions": sum(len(each.actions) for each in turns),
        "recovered": sum(each.state == "complete" and bool(each.actions) for each in turns),
        "cost_usd": dollars(turns),
        "wasted_usd": dollars(list(filter(is_wasted, turns))),
        "cost_estimated": False,
        "unknown_cost": sum(each.cost_usd is None for each in turns),
    }


def is_wasted(turn):
    return COUNTS_AS[turn.state] in ("false_success", "failed")


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path}/watchd.db"


# One database serves all the examples, and the test runs once for each kind of database.
SHARED = [HealthCheck.function_scoped_fixture, HealthCheck.differing_executors]


class TestAnyDatabase:
    """tests/integration runs these on PostgreSQL."""

    @pytest.fixture
    def read(self, database):
        with closing(Store(database)) as store:
            yield lambda *arguments: report_of(store, database, *arguments)

    @settings(max_examples=60, suppress_health_check=SHARED)
    @given(turns=st.lists(TURNS, max_size=40), change=st.sampled_from(CHANGES), task=st.sampled_from([None, None, "a"]))
    def test_every_row_is_the_sum_of_its_turns(self, read, turns, change, task):
        zone, middle = change[0], parse_time(f"{change[1]}T12:00:00Z")
        stored = [result(**each | {"at": middle + each["at"]}) for each in turns]
        found = read(stored, period := Period(middle - 2 * 86400, middle + 2 * 86400, zone), task)
        inside = [it for it in stored if period.since <= it.ended_at < period.until and task in (None, it.task)]
        assert found["total"] == expected(inside)
        assert {row.pop("task"): row for row in found["tasks"]} == {
            name: expected([it for it in inside if it.task == name]) for name in {it.task for it in inside}
        }

        def day_of(at):
            return datetime.fromtimestamp(at, ZoneInfo(zone)).date().isoformat()

        days = dict.fromkeys(map(day_of, range(int(period.since), int(period.until), 900)))
        assert found["days"] == [
            {"day": day} | expected([it for it in inside if day_of(it.ended_at) == day]) for day in days
        ]
        costs = sorted((it.cost_usd for it in inside if is_wasted(it) and it.cost_usd), reverse=True)
        assert [each["cost_usd"] for each in found["costliest_failures"]] == costs[:5]

    def test_results_from_before_an_upgrade_are_counted_on_their_days(self, database):
        engine = sqlite.engine(sqlite.path_of(database)) if "sqlite" in database else postgresql.engine(database)
        with engine.begin() as db:
            command.upgrade(_migrations(db), "0007")
            for at in (NOW + 43199.9, NOW + 43200):
                values = f"'{at}', 'r1', 'job', NULL, 'native', 0, {at}, 'failed', '', '', 2, '[]', 0"
                db.exec_driver_sql(f"INSERT INTO results VALUES ({values})")
        engine.dispose()
        Store(database).close()
        assert [day["wasted_usd"] for day in read_report(database, Period(NOW, NOW + 86400))["days"]] == [2, 2]

    def test_a_cost_that_is_estimated_partial_or_unknown_is_shown_so(self, read):
        turns = [
            result(NOW - 9, task="estimated", cost_usd=4, cost_estimated=True),
            result(NOW - 9, "failed", task="partial", cost_usd=3, unpriced_calls=2),
            result(NOW - 9, task="mixed", cost_usd=2),
            result(NOW - 9, "failed", task="mixed", cost_usd=None),
            result(NOW - 9, task="tiny", cost_usd=0.001),
            result(NOW - 9, task="free", cost_usd=0),
            result(NOW - 9, task="unknown", cost_usd=None, unpriced_calls=1),
        ]
        found = read(turns, WEEK)
        assert dict(zip([row["task"] for row in found["tasks"]], wording.amounts(found["tasks"]), strict=True)) == {
            "estimated": ("≈$4.00", "$0.00"),
            "partial": ("$3.00+", "$3.00+"),
            "mixed": ("$2.00+", "unknown"),
            "tiny": ("<$0.01", "$0.00"),
            "free": ("$0.00", "$0.00"),
            "unknown": ("unknown", "$0.00"),
        }
        assert "3 turns" in wording.unknown_cost(found)


@given(st.lists(st.tuples(st.integers(0, 30_000), st.integers(0, 30_000)), min_size=1, max_size=30))
def test_the_cents_that_are_shown_add_up_to_the_total(pairs):
    def in_cents(tallies):
        shown = wording.amounts([each.figures() for each in tallies])
        return [[0 if "<" in text else int(re.sub(r"\D", "", text)) for text in both] for both in shown]

    tallies = [Tally(turns=2, failed=1, priced=2, priced_waste=1, cost=a + b, waste=a) for a, b in pairs]
    rows, (total,) = in_cents(tallies), in_cents([add_up(tallies)])
    assert list(map(sum, zip(*rows, strict=True))) == total
    assert abs(total[0] * 10_000 - add_up(tallies).cost) <= 5000
    for (cost, wasted), tally in zip(rows, tallies, strict=True):
        assert wasted <= cost and abs(cost * 10_000 - tally.cost) < 20_000


@pytest.mark.parametrize(("zone", "day", "hours"), CHANGES)
def test_a_date_covers_its_whole_day_however_long_that_is(zone, day, hours):
    ((name, start, end),) = parse_period(day, day, zone, NOW).days()
    assert (name.isoformat(), (end - start) / 3600) == (day, hours)


@pytest.mark.parametrize(
    ("since", "until", "start", "end"),
    [
        (None, None, "2026-12-22T12:00", "2026-12-29T12:00"),
        ("36h", "1d", "2026-12-28T00:00", "2026-12-28T12:00"),
        (None, "2026-12-10", "2026-12-03T23:00", "2026-12-10T23:00"),
        ("2026-12-01 09:00", "2026-12-01t09:00:00-05:00", "2026-12-01T08:00", "2026-12-01T14:00"),
        (str(NOW - 60), "", "2026-12-29T11:59", "2026-12-29T12:00"),
    ],
)
def test_the_forms_of_since_and_until(since, until, start, end):
    period = parse_period(since, until, "Europe/Berlin", NOW)
    assert (timestamp(period.since)[:16], timestamp(period.until)[:16]) == (start, end)


@pytest.mark.parametrize(
    ("since", "until", "zone", "message"),
    [
        ("7", None, None, "since: not a duration, a date or a time: write a duration such as 7d"),
        (None, "2026-02-30", None, "until: not a duration"),
        (None, "9999-12-31", None, "until: the year must be"),
        ("1d", "2d", None, "must be earlier than until"),
        ("1001d", None, None, "at most 1,000 days"),
        *((None, None, zone, "no such time zone") for zone in ("Berlin", "Europe", "../x", "a\0", "x" * 999)),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(since, until, zone, message):
    with pytest.raises(BadInputError, match=message):
        parse_period(since, until, zone, NOW)
