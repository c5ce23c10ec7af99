import socket
from pathlib import Path
from typing import Any

import click

from watchd.cli.options import echo_json, json_option
from watchd.cli.remote import Remote, with_remote
from watchd.errors import BadInputError

_LONGEST_HOLD_S = 65
_COUNT = click.IntRange(0, 10**12)


@click.command()
@click.argument("kind")
@click.option("--run", envvar="WATCHD_RUN", required=True, help="The run's id. Default: $WATCHD_RUN.")
@click.option("--task", envvar="WATCHD_TASK", help="Default: $WATCHD_TASK.")
@click.option("--retry-of", envvar="WATCHD_RETRY_OF", hidden=True)
@click.option("--id", help="Makes the event safe to send twice.")
@click.option("--at", help="When it happened. Default: now.")
@click.option("--workdir", help="start: the run's directory. Default: this one.")
@click.option("--pid", help="start: the process to watch, such as $$.")
@click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="start: may be repeated.")
@click.option("--name", help="tool: its name.")
@click.option("--agent", help="tool, tool_start: the subagent that took the step.")
@click.option("--call", help="tool, tool_start: an id that joins the two.")
@click.option("--args", help="tool: stored only as a hash.")
@click.option("--result", help="tool: stored only as a hash.")
@click.option("--ok", metavar="true|false", help="tool: whether it worked.")
@click.option("--model", help="usage")
@click.option("--provider", help="usage: who serves the model, such as openai or ollama.")
@click.option("--input-tokens", help="usage: with the cache's reads and writes.")
@click.option("--output-tokens", help="usage")
@click.option("--cache-read-tokens", type=_COUNT, metavar="N", help="usage")
@click.option("--cache-write-tokens", type=_COUNT, metavar="N", help="usage")
@click.option("--cache-write-1h-tokens", type=_COUNT, metavar="N", help="usage: the writes that are kept for an hour.")
@click.option("--cost-usd", help="usage: without it, watchd makes an estimate.")
@click.option("--value", help="progress: a number that rises.")
@click.option("--reason", help="wait, end: why.")
@click.option("--dependency", help="wait: approval, input, external, tool, background or rate_limit.")
@click.option("--owner", help="wait: who must act.")
@click.option("--due", help="wait: a time, or a duration such as 2h.")
@click.option("--status", help="end: ok, error or cancelled.")
@json_option
@with_remote
def emit(remote: Remote, as_json: bool, labels: tuple[str, ...], **fields: Any) -> None:
    """Send one event, and print the nudge that comes back, if any.

    KIND is start, turn, heartbeat, tool_start, tool, usage, progress, wait, resume, claim, idle or end.

    \b
      export WATCHD_RUN=backup-$(date +%s) WATCHD_TASK=backup
      watchd emit start --pid $$
      watchd emit progress --value 3
      watchd emit end --status ok
    """
    event = {name: value for name, value in fields.items() if value is not None}
    if not all("=" in label for label in labels):
        raise BadInputError("a label is written KEY=VALUE")
    if event["kind"].lower() == "start":
        event["labels"] = dict(label.split("=", 1) for label in labels)
        event["workdir"], event["host"] = str(Path(event.get("workdir", "")).absolute()), socket.gethostname()
    seconds = _LONGEST_HOLD_S if event["kind"].lower() == "claim" else 5
    reply = remote.send("POST", "/v1/events", event, remote.ingest_token, seconds)
    if as_json:
        echo_json(reply)
    else:
        for nudge in reply["nudges"]:
            click.echo(nudge["text"])
