"""The list of commands. Each is imported only when it is run, so that `--help` and `emit` stay quick."""

import importlib
from typing import Any

import click

from watchd.cli import startup
from watchd.errors import BadInputError, StoreError

# Each command's module, and its line in `--help`.
_COMMANDS = {
    "demo": ("demo", "Show each state and a recovery, with scripted agents."),
    "init": ("init", "Write a starter config."),
    "serve": ("daemon", "Run the daemon."),
    "worker": ("worker", "Watch this host's agents for a daemon on another host."),
    "check": ("check", "Validate a config."),
    "connect": ("connect", "Wire a runtime to watchd."),
    "run": ("run", "Run an agent or any command, and verify its work."),
    "emit": ("emit", "Send one event, from a shell script."),
    "status": ("status", "Show what needs attention."),
    "explain": ("explain", "Show why a run has its verdict, and what was done."),
    "report": ("report", "Show what was done, what it cost, and what was wasted."),
    "ack": ("decisions", "Say that you have an incident, which stops its reminders."),
    "approve": ("decisions", "Approve an action."),
    "deny": ("decisions", "Deny an action."),
    "pause": ("decisions", "Stop all recovery."),
    "unpause": ("decisions", "Allow recovery again."),
    "silence": ("decisions", "Hold the notices and actions of a task or a run."),
    "close": ("decisions", "Stop watching a run."),
    "reopen": ("decisions", "Watch a run again that an operator closed."),
    "backup": ("daemon", "Copy the database, also while the daemon runs."),
    "scan": ("scan", "Judge recorded runs, offline."),
    "classify": ("classify", "Judge windows with a policy, offline."),
    "policy": ("policy", "Test a policy, or backtest it on stored verdicts."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if cmd_name in ("serve", "worker", "run", "scan"):
            startup.prepare()
        command: click.Command = getattr(importlib.import_module(f"watchd.cli.{_COMMANDS[cmd_name][0]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInputError as error:
            click.echo(error, err=True)
            ctx.exit(2)
        except StoreError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agent-watchd", prog_name="watchd")
def main() -> None:
    """Tells you whether each AI agent run is getting its promised result.

    \b
      watchd run --done 'pytest -q' -- claude -p "Fix the failing test"
      watchd demo
      watchd init && watchd serve
      watchd run --task backup -- ./backup.sh
      watchd status

    Exit status: 0 is success, 1 a failed check or request, 2 bad input.
    """
