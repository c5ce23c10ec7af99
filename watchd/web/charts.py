"""The geometry of the charts, in percent of their width and height."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any

from watchd.units import dollars, number, parse_time, span

_NARROWEST = 1.5  # a state that lasted an instant still shows
_SEGMENTS = 40


def timeline(history: Sequence[Mapping[str, Any]], end: float) -> list[dict[str, Any]]:
    firsts = [next(entries) for _, entries in groupby(history, lambda entry: entry["state"])][-_SEGMENTS:]
    starts = [parse_time(entry["at"]) for entry in firsts]
    lengths = [max(0, stop - start) for start, stop in zip(starts, [*starts[1:], end], strict=True)]
    scale = (100 - _NARROWEST * len(firsts)) / (sum(lengths) or 1)
    segments, x = [], 0.0
    for entry, seconds in zip(firsts, lengths, strict=True):
        width = _NARROWEST + seconds * scale
        segments.append({"state": entry["state"], "at": entry["at"], "seconds": seconds, "x": x, "width": width})
        x += width
    return segments


def progress_plot(curve: Sequence[Sequence[float]], started_at: float, end: float) -> dict[str, Any] | None:
    """Against cost, so that a flat stretch is money spent for nothing. Against time where cost is unknown."""
    if not curve:
        return None
    _, progress, cost = curve[-1]
    points = [(spent if cost else max(0, at - started_at), gained) for at, gained, spent in curve]
    width = cost or max(end - started_at, points[-1][0], 1)
    # In steps: between two reports, nothing is known to have been gained.
    corners = pairwise([(0.0, 0.0), *points, (width, progress)])
    line = [(0.0, 0.0), *(corner for (_, before), (x, after) in corners for corner in ((x, before), (x, after)))]
    return {
        "points": " ".join(f"{100 * x / width:.2f},{98 - 96 * y / (progress or 1):.2f}" for x, y in line),
        "against": "cost" if cost else "time",
        "x_end": dollars(cost) if cost else span(width),
        "y_end": f"+{number(progress)}",
    }


def by_day(days: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """A report's turns by result, and its dollars by whether they were wasted."""
    results = ("complete", "unverified", "false_success", "failed")
    spent = [(day["cost_usd"] or 0, day["wasted_usd"] or 0) for day in days]
    return {
        "turns": _stacked([{name: day[name] for name in results} for day in days]),
        "cost": _stacked([{"other": max(0, cost - wasted), "wasted": max(0, wasted)} for cost, wasted in spent]),
    }


def _stacked(bars: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Each bar's parts from the bottom up, with `y` counted from the top."""
    highest = max(sum(bar.values()) for bar in bars)
    stacks = []
    for bar in bars:
        heights = {name: 100 * value / highest for name, value in bar.items() if value > 0}
        tops = zip(heights.items(), accumulate(heights.values()), strict=True)
        stacks.append([{"name": name, "y": 100 - top, "height": height} for (name, height), top in tops])
    return {"highest": highest, "bars": stacks}
