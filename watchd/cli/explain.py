from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from watchd.cli import display, traces
from watchd.cli.options import echo_json, json_option
from watchd.cli.remote import Remote, with_remote
from watchd.offline.otlp_export import otlp_request
from watchd.units import span
from watchd.views import cost_in_brief, path_segment, signal_values, whereabouts


@click.command()
@click.argument("run")
@click.option("--rules", is_flag=True, help="Also list the policy's rules that were tried for the latest state.")
@click.option("--replay", is_flag=True, help="Take RUN as a file from --json, and judge it again with no daemon.")
@click.option("--otlp", is_flag=True, help="Print the traces as OpenTelemetry spans, in OTLP/JSON.")
@json_option
@with_remote
def explain(remote: Remote, run: str, rules: bool, replay: bool, otlp: bool, as_json: bool) -> None:
    """Show why RUN is in its state: its signals, its history, and what was done about each incident.

    RUN is a run's id, or enough of its beginning to tell it from the others. With --json, it exports
    the run with a trace of each decision, which --replay can read.
    """
    view = None if replay else remote.call("GET", f"/v1/runs/{path_segment(run)}?traces=true&prefix=true")

    def export() -> traces.TraceExport:
        """Read only when needed, as a newer daemon's may hold what this release cannot judge."""
        return traces.parse_export(view, remote.url) if view else traces.read_export(Path(run))

    if otlp:
        echo_json(otlp_request(export().traces))
    elif view is None:
        _replay(export(), rules, as_json)
    elif as_json:
        echo_json(view)
    else:
        show(view)
        if rules:
            traces.show_decision(export())
        else:
            display.console().print(display.text("Add --rules to see the policy's rules that were tried.", "dim"))


def _replay(export: traces.TraceExport, rules: bool, as_json: bool) -> None:
    results = traces.replay(export)
    same = sum(result["same"] for result in results)
    if as_json:
        for result in results:
            echo_json(result)
    else:
        table = display.grid("AT (UTC)", "RECORDED", "REPLAYED", "WHY")
        for trace, result in zip(export.traces, results, strict=True):
            again = result["replayed"]
            replayed = "the same" if result["same"] else " ".join([again["state"], *again["reasons"], *again["alerts"]])
            why = display.why(trace.model_dump(include={"summary", "alerts"}))
            table.add_row(display.text(_time(trace.at)), display.state(trace.state), display.text(replayed), why)
        display.show(table)
        if rules:
            traces.show_decision(export)
        click.echo(f"\n{same} of {len(results)} verdicts replay as they were recorded.")
    if same < len(results):
        raise SystemExit(1)


def show(run: Mapping[str, Any]) -> None:
    out, text = display.console(), display.text
    out.print(text(f"{display.name_of(run)} is ", "bold") + display.state(run["state"]) + text(f". {run['summary']}"))
    out.print(text("; ".join([f"id {run['run']}", f"task {run['task'] or 'none'}", *whereabouts(run)]), "dim"))
    facts = [f"runtime {run['runtime']}", f"reason {', '.join(run['reasons'])}"]
    facts += [f"confidence {run['confidence']}", *(f"alert {name}" for name in run["alerts"]), *run["evidence"]]
    facts += filter(None, [run["closed"] and "closed", run["retry_of"] and f"a retry of {run['retry_of']}"])
    out.print(text("; ".join(facts), "dim"))
    if why := run.get("why_no_task"):
        out.print(text(f"It has no task. {why}"))
    out.print()

    signals = display.grid("SIGNAL", "VALUE", "SOURCE", "AGE")
    for name, value in signal_values(run["window"], run["totals"]).items():
        signal = run["window"]["signals"][name]
        signals.add_row(name, text(value), signal["source"], "-" if signal["age_s"] is None else span(signal["age_s"]))
    display.show(signals)

    if run["stages"]:
        stages = display.grid("STAGE", "TIME", "RESULT", "REASON CODES")
        for stage in run["stages"]:
            took = "-" if stage["ms"] is None else f"{stage['ms']:,.1f} ms"
            result = "ok" if stage["ok"] else "error"
            stages.add_row(text(stage["name"]), took, result, text(", ".join(stage["reasons"])))
        out.print()
        display.show(stages)

    if len(results := run.get("results", [])) > 1:
        turns = display.grid("TURN BEGAN (UTC)", "RESULT", "COST", "ACTIONS", "WHY")
        for each in results:
            cells = cost_in_brief(each), ", ".join(each["actions"]) or "none", text(each["summary"])
            turns.add_row(_time(each["began_at"]), display.state(each["state"]), *cells)
        out.print()
        display.show(turns)

    out.print(text("\nHistory (UTC)", "bold"))
    history = display.grid("", "", "")
    for entry in run["history"]:
        history.add_row(_time(entry["at"]), display.state(entry["state"]), display.why(entry))
    history.columns[0].no_wrap = history.columns[1].no_wrap = True
    display.show(history)

    for incident in run["incidents"]:
        how = incident["resolution"] or ("open, escalated" if incident["escalated"] else "open")
        out.print(text(f"\nIncident {incident['id']} ({how})", "bold"))
        trail = display.grid("", "", "", "")
        for entry in incident["trail"]:
            trail.add_row(_time(entry["at"]), entry["stage"], text(entry["code"], "dim"), text(entry["text"]))
        for column in trail.columns[:3]:
            column.no_wrap = True
        display.show(trail)
    out.print(text("\nVersions: " + ", ".join(f"{name} {value}" for name, value in run["versions"].items()), "dim"))


def _time(stamp: str) -> str:
    return stamp[5:19].replace("T", " ")
