import contextlib
import signal
import sys
import time
from typing import Any, get_args

import click

from watchd.cli import display, explain
from watchd.cli.remote import Remote
from watchd.cli.status import open_runs
from watchd.demo.launch import launch
from watchd.rules.window import State

_LIMIT_S = 45


@click.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, so that you can try other commands on it.")
def demo(keep: bool) -> None:
    """Run the real daemon on a temporary database, with small scripted agents. No model is called."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that its processes and folder are cleared away
    out = display.console()
    out.print("This is the real daemon on a temporary database. The agents are scripted: no model is called.\n")
    with launch() as config_path:
        remote = Remote(config_path)
        runs = _follow(remote)
        out.print(display.text("\n$ watchd status", "bold"))
        display.show_runs(runs, time.time())
        out.print(display.text("\n$ watchd explain publisher", "bold"))
        explain.show(remote.call("GET", "/v1/runs/publisher"))
        if keep:
            out.print(f"\nStill up at {remote.url}, until Ctrl-C. Try: watchd status -c {config_path}")
            sys.stdout.flush()
            with contextlib.suppress(KeyboardInterrupt):
                signal.pause()


def _follow(remote: Remote) -> list[dict[str, Any]]:
    """Prints each change of state, until every state has been seen."""
    began, shown, states = time.monotonic(), dict[str, int](), set[str]()
    while states != set(get_args(State)):
        if time.monotonic() - began > _LIMIT_S:
            raise click.ClickException(f"the demo never reached: {', '.join(sorted(set(get_args(State)) - states))}")
        time.sleep(0.2)
        for name in [run["run"] for run in open_runs(remote)]:
            history = remote.call("GET", f"/v1/runs/{name}")["history"]
            for entry in history[shown.get(name, 0) :]:
                state = display.state(entry["state"])
                state.align("left", 14)
                display.console().print(f"{time.monotonic() - began:4.1f}s  {name:<11}", state, display.why(entry))
                states.add(entry["state"])
            shown[name] = len(history)
    return list(open_runs(remote))
