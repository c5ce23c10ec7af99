"""What `scan` prints: what the runs cost, what was lost, the runs worth a look, and what recordings cannot show."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from watchd.cli import display
from watchd.cli.scan_runs import cost_text, date_of, line, show_all, show_worth_a_look, spent_text
from watchd.offline.findings import Spent
from watchd.offline.scanned import ScannedRun
from watchd.offline.spending import Amount, Spending
from watchd.reports.wording import counted
from watchd.units import dollars, span

_ROWS, _MONTHS = 6, 12


def show_report(runs: Sequence[ScannedRun], spending: Spending, *, whole: bool) -> None:
    total, projects = _sum(run.amount for run in runs), _by((run.project, run.amount) for run in runs)
    models = _by((model, part) for (model, _), part in spending.parts())
    months = _by((month, part) for (_, month), part in spending.parts())
    _say(_headline(runs, total), style="bold")
    _say(*_about_total(runs, models, spending))
    rows = None if whole else _ROWS
    _show_table("project", _by_cost(projects), total, rows, Counter(run.project for run in runs))
    _show_table("model", [(name or "(not named)", it) for name, it in _by_cost(models)], total, rows)
    _show_table("month", sorted(months.items(), reverse=True), total, None if whole else _MONTHS)
    _say("", *_losses(runs, total))
    if whole:
        show_all(runs)
    else:
        show_worth_a_look(runs)
    _say("", "What a scan cannot know", style="bold")
    _say(*(f"- {each}" for each in _unknowns(runs)))
    if not whole:
        _say("", "Add --all to list every run, or --json for a program to read.")


def _say(*lines: str, style: str = "") -> None:
    for each in lines:
        display.console().print(line(each, style))


def _sum(amounts: Iterable[Amount]) -> Amount:
    total = Amount()
    for each in amounts:
        total.add(each)
    return total


def _by(named: Iterable[tuple[str, Amount]]) -> dict[str, Amount]:
    groups: defaultdict[str, Amount] = defaultdict(Amount)
    for name, amount in named:
        groups[name].add(amount)
    return groups


def _by_cost(groups: Mapping[str, Amount]) -> list[tuple[str, Amount]]:
    return sorted(groups.items(), key=lambda pair: (-pair[1].usd, -pair[1].calls, pair[0]))


def _headline(runs: Sequence[ScannedRun], total: Amount) -> str:
    first, last = date_of(min(run.began_at for run in runs)), date_of(max(run.last_at for run in runs))
    cost = cost_text(total)
    what = "Unknown cost" if cost == dollars(None) else cost[0].upper() + cost[1:]
    return f"{what} for {counted(len(runs), 'run')}, " + (f"on {last}" if first == last else f"from {first} to {last}")


def _about_total(runs: Sequence[ScannedRun], models: Mapping[str, Amount], spending: Spending) -> Iterator[str]:
    if any(run.amount.estimated for run in runs):
        yield "Amounts with ≈ include estimates from tokens, at pay-per-use prices."
    unpriced = Counter({name: it.unpriced_calls for name, it in models.items() if it.unpriced_calls > 0})
    if fixable := [name for name, _ in unpriced.most_common() if name in spending.models_without_price]:
        calls, more = sum(unpriced.pop(name) for name in fixable), len(fixable[_ROWS:])
        names = ", ".join(fixable[:_ROWS]) + (f" and {counted(more, 'other model')}" if more else "")
        yield f"Not counted: {counted(calls, 'call')}, as there is no price for {names}."
        yield "Put the dollars for a million tokens in a file, and scan with -c FILE:"
        yield f"  {{version: 1, prices: {{{json.dumps(fixable[0], ensure_ascii=False)}: {{input: USD, output: USD}}}}}}"
    if unpriced:
        yield f"Not counted: {counted(unpriced.total(), 'call')} whose model or tokens were not recorded."
    if silent := sum(not (run.amount.known or run.amount.calls) for run in runs):
        yield f"Not counted: {counted(silent, 'run')} that recorded no model call and no cost."


def _show_table(
    kind: str, rows: list[tuple[str, Amount]], total: Amount, limit: int | None, runs: Mapping[str, int] | None = None
) -> None:
    """Rows past the limit are added up in one."""
    shown = [(name, it, runs[name] if runs else it.calls) for name, it in rows if runs or it.calls or round(it.usd, 6)]
    if limit and len(rest := shown[limit:]) > 1:
        name = f"{len(rest):,} {'earlier' if kind == 'month' else 'other'} {kind}s"
        shown[limit:] = [(name, _sum(it for _, it, _ in rest), sum(count for *_, count in rest))]
    table = display.grid("COST", "SHARE", "RUNS" if runs else "CALLS", kind.upper())
    for column, width in zip(table.columns, (len(cost_text(total)), 0, 0), strict=False):
        column.justify, column.no_wrap, column.min_width = "right", True, width
    for name, amount, count in shown:
        table.add_row(cost_text(amount), _share(amount.usd, total), f"{count:,}", line(name))
    if shown:
        _say("")
        display.show(table)


def _share(usd: float, total: Amount) -> str:
    if usd <= 0 or total.usd <= 0:
        return "-"
    share = round(usd / total.usd, 6)
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _losses(runs: Sequence[ScannedRun], total: Amount) -> Iterator[str]:
    def spent(each: Sequence[tuple[ScannedRun, Spent]]) -> str:
        whole = reduce(Spent.plus, (part for _, part in each))
        text = spent_text(whole, estimated=any(run.amount.estimated for run, _ in each))
        return text + (f" ({_share(whole.usd, total)} of the total)" if 0 < whole.usd <= total.usd else "")

    found = [run.findings for run in runs]
    if looped := [(run, run.findings.on_loops) for run in runs if run.findings.loop]:
        lasted = f", for {span(seconds)}" if (seconds := sum(run.findings.looped_s for run, _ in looped)) >= 1 else ""
        yield f"Spent on loops: {spent(looped)} in {counted(len(looped), 'run')}{lasted}."
    else:
        yield "Spent on loops: nothing, as no run looped."
    if idle := [(run, run.findings.without_progress) for run in runs if any(run.findings.without_progress)]:
        yield f"Also spent without progress: {spent(idle)} in {counted(len(idle), 'run')}."
    if stuck := [it.stuck_s for it in found if it.stuck_s]:
        yield f"Time stuck: {span(sum(stuck))} in {counted(len(stuck), 'run')}."
    waits = [it.person_s for it in found if it.person_s >= 1]
    waited = f"{span(sum(waits))} in {counted(len(waits), 'run')}" if waits else "none was recorded"
    yield f"Time waiting for a person: {waited}."


def _unknowns(runs: Sequence[ScannedRun]) -> Iterator[str]:
    counts = {
        "Whether the work is done, in {} that said so: a scan runs no check.": sum(run.claimed for run in runs),
        "What became of {} whose recording stops before an end.": sum(run.unfinished for run in runs),
        "Whether a long silence was work, a wait or a crash, in {}.": sum(run.findings.unknown_s > 0 for run in runs),
    }
    yield from (text.format(counted(count, "run")) for text, count in counts.items() if count)
    yield "Waits that the runtime does not record, such as most permission prompts."
