"""What `scan` says after its list of runs: what went wrong along the way, and what recordings cannot show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from watchd.cli import display
from watchd.offline.scan_summary import ScanSummary
from watchd.units import dollars, span

Runs = Sequence[Mapping[str, Any]]


def show_report(runs: Runs, findings: Mapping[str, ScanSummary]) -> None:
    out = display.console()
    notable = {name: each for name, each in findings.items() if _is_notable(each)}
    if notable:
        out.print(display.text("\nAlong the way", "bold"))
        table = display.grid("RUN", "LOOPED", "STUCK", "WAITED", "WITHOUT PROGRESS", "REPEATING")
        for name, each in sorted(notable.items(), key=lambda pair: (-pair[1].idle_cost_usd, -pair[1].looped_s)):
            times = [span(seconds) if seconds else "-" for seconds in (each.looped_s, each.stuck_s, each.waited_s)]
            spent = _spent(each.idle_cost_usd, each.idle_tokens) or "-"
            table.add_row(display.text(name), *times, spent, display.text(each.loop or "-"))
        display.show(table)
    out.print(display.text(f"\n{_totals(len(runs), list(findings.values()))}", "bold"))
    out.print(display.text("\nWhat a scan cannot know", "bold"))
    for line in _unknowns(runs, findings):
        out.print(display.text(f"- {line}"))


def _is_notable(found: ScanSummary) -> bool:
    return bool(found.loop or found.stuck_s or found.waited_s >= 1 or found.idle_cost_usd or found.idle_tokens)


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def _spent(cost: float, tokens: int) -> str:
    return ", ".join([dollars(cost)] * bool(cost) + [f"{tokens:,} tokens"] * bool(tokens))


def _totals(count: int, findings: list[ScanSummary]) -> str:
    groups = {
        "looped": [each.looped_s for each in findings if each.loop],
        "got stuck": [each.stuck_s for each in findings if each.stuck_s],
        "waited": [each.waited_s for each in findings if each.waited_s >= 1],
    }
    parts = [f"{len(times)} {what}" + f" ({span(sum(times))})" * bool(sum(times)) for what, times in groups.items()]
    spent = _spent(sum(each.idle_cost_usd for each in findings), sum(each.idle_tokens for each in findings))
    return f"{_runs(count)}: {', '.join(parts)}." + f" Spent without progress: {spent}." * bool(spent)


def _unknowns(runs: Runs, findings: Mapping[str, ScanSummary]) -> Iterator[str]:
    counts = {
        "Whether the work is done, in {} that said so: only `watchd serve` checks an outcome.": sum(
            run["window"]["claimed"] or run["window"]["idle"] for run in runs
        ),
        "Real progress, in {}: it is guessed from tool steps, or unknown.": sum(
            run["window"]["progress_guessed"] for run in runs
        ),
        "What {} cost: no dollars are recorded.": sum(run["totals"]["cost_usd"] is None for run in runs),
        "Whether a long silence was work, a wait or a crash, in {}.": sum(
            bool(each.unknown_s) for each in findings.values()
        ),
        "What became of {} whose recording stops before an end.": sum(
            not any(run["window"][key] for key in ("claimed", "ended", "idle")) for run in runs
        ),
    }
    yield from (text.format(_runs(count)) for text, count in counts.items() if count)
    yield "Waits that the runtime does not record, such as most permission prompts."
