"""What `scan` says after its list of runs: what went wrong along the way, and what recordings cannot show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from watchd.cli import display
from watchd.offline.replay import ScanSummary
from watchd.units import dollars, span

RunViews = Sequence[Mapping[str, Any]]


def show_report(runs: RunViews, findings: Mapping[str, ScanSummary]) -> None:
    out = display.console()
    notable = {name: each for name, each in findings.items() if _is_notable(each)}
    if notable:
        out.print(display.text("\nAlong the way", "bold"))
        names = {run["run"]: display.who(run, "\n" if display.is_narrow() else "  ") for run in runs}
        table = display.grid("RUN", "LOOPED", "STUCK", "WAITED", "WITHOUT PROGRESS", "REPEATING")
        for name, each in sorted(notable.items(), key=lambda pair: (-pair[1].idle_cost_usd, -pair[1].looped_s)):
            times = [span(seconds) if seconds else "-" for seconds in (each.looped_s, each.stuck_s, each.waited_s)]
            spent = _spent(each.idle_cost_usd, each.idle_tokens) or "-"
            table.add_row(names[name], *times, spent, display.text(each.loop or "-"))
        display.show(table)
    out.print(display.text(f"\n{_totals(len(runs), list(findings.values()))}", "bold"))
    out.print(display.text("\nWhat a scan cannot know", "bold"))
    for line in _unknowns(runs, findings):
        out.print(display.text(f"- {line}"))


def _is_notable(found: ScanSummary) -> bool:
    return bool(found.loop or found.stuck_s or found.waited_s >= 1 or found.idle_cost_usd or found.idle_tokens)


def _runs(count: int) -> str:
    return f"{count:,} run{'' if count == 1 else 's'}"


def _spent(cost: float, tokens: int) -> str:
    return ", ".join(text for amount, text in ((cost, dollars(cost)), (tokens, f"{tokens:,} tokens")) if amount)


def _totals(count: int, findings: list[ScanSummary]) -> str:
    groups = {
        "looped": [each.looped_s for each in findings if each.loop],
        "got stuck": [each.stuck_s for each in findings if each.stuck_s],
        "waited": [each.waited_s for each in findings if each.waited_s >= 1],
    }
    parts = [f"{len(it)} {what}" + (f" ({span(sum(it))})" if sum(it) else "") for what, it in groups.items()]
    spent = _spent(sum(each.idle_cost_usd for each in findings), sum(each.idle_tokens for each in findings))
    return f"{_runs(count)}: {', '.join(parts)}." + (f" Spent without progress: {spent}." if spent else "")


def _unknowns(runs: RunViews, findings: Mapping[str, ScanSummary]) -> Iterator[str]:
    windows = [run["window"] for run in runs]
    claimed = sum(each["claimed"] or each["idle"] for each in windows)
    unfinished = sum(not (each["claimed"] or each["ended"] or each["idle"]) for each in windows)
    guessed, silent = sum(it["progress_guessed"] for it in windows), sum(it.unknown_s > 0 for it in findings.values())
    counts = {
        "Whether the work is done, in {} that said so: only `watchd serve` checks an outcome.": claimed,
        "Real progress, in {}: it is guessed from tool steps, or unknown.": guessed,
        "What {} cost: no dollars are recorded.": sum(run["totals"]["cost_usd"] is None for run in runs),
        "Whether a long silence was work, a wait or a crash, in {}.": silent,
        "What became of {} whose recording stops before an end.": unfinished,
    }
    yield from (text.format(_runs(count)) for text, count in counts.items() if count)
    yield "Waits that the runtime does not record, such as most permission prompts."
