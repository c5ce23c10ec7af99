import contextlib
import secrets
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from watchd.adapter import Adapter
from watchd.adapter.jsonlines import BadJsonError
from watchd.cli.options import PATH, echo_json, json_option
from watchd.cli.scan_report import show_report
from watchd.config.load import load_config
from watchd.errors import BadInputError
from watchd.events import MAX_RUNS
from watchd.offline.replay import Replay
from watchd.offline.scanned import scanned_runs
from watchd.offline.spending import Spending
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import printable


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-c", "--config", "config_path", type=PATH, help="Use this config's tasks and prices.")
@click.option("--all", "whole", is_flag=True, help="List every run, project, model and month.")
@json_option
def scan(paths: tuple[Path, ...], config_path: Path | None, whole: bool, as_json: bool) -> None:
    """Say what recorded runs cost, what went on loops and waits, and which are worth a look.

    A PATH is a runtime's folder, a transcript, or a file of events. No probe or action runs, and nothing is stored.
    """
    config = load_config(config_path)
    hasher = config.hasher(secrets.token_bytes(32))
    adapters, spending = config.adapters(hasher).values(), Spending()
    columns = (TextColumn("Scanning"), BarColumn(), TextColumn("{task.fields[events]:,} events"), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        replay = Replay(config.catalog, hasher=hasher, spending=None if as_json else spending)
        scanner = _Scanner(hasher, adapters, replay, bar, bar.add_task("", total=None, events=0))
        if not bar.disable and any(path.is_dir() for path in paths):  # within one file, the bar only pulses
            bar.update(scanner.bar_task, total=sum(map(_size, paths)))
        empty = [path for path in paths if not scanner.finds_anything(path)]
    expected = "transcripts, or events with `run` and `kind`"
    for path in (each for each in empty if not (each in scanner.parts and scanner.events)):
        scanner.problems.append(f"{path}: no recorded runs found: expected {expected}")
    if as_json:
        for _, view, _ in replay.finish(time.time()):
            echo_json(view)
    elif runs := scanned_runs(replay.finish(time.time()), hasher):
        show_report(runs, spending, whole=whole)
    for what, count in (+scanner.skipped).items():
        click.echo(printable(f"Skipped {what}: {count}"), err=True)
    if scanner.problems:
        raise BadInputError(printable("\n".join(scanner.problems)))


@dataclass
class _Scanner:
    hasher: Redactor
    adapters: Iterable[Adapter]
    replay: Replay
    bar: Progress
    bar_task: TaskID
    events: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    parts: set[Path] = field(default_factory=set)  # files that are read with another, such as a subagent's

    def finds_anything(self, path: Path) -> bool:
        """An event or a problem."""
        earlier = self.events, len(self.problems)
        self.read(path)
        return (self.events, len(self.problems)) != earlier

    def read(self, path: Path) -> None:
        try:
            known = any(self._replay(adapter, path) for adapter in self.adapters)
            if known or not path.is_dir():
                self.bar.update(self.bar_task, advance=_size(path), events=self.events)
            if known:
                return
            inside = [each for each in path.iterdir() if not each.is_symlink()] if path.is_dir() else []
            # Oldest first, so that a session comes before the forks that copy it.
            inside.sort(key=lambda each: (each.stat().st_mtime, each))
            for each in inside:
                if each.is_dir() or each.is_file():
                    self.read(each)
        except BadInputError as error:
            self.problems.append(str(error))
        except BadJsonError as error:
            self.problems.append(f"{path}: {error}")
        except (OSError, EOFError, zlib.error) as error:
            self.problems.append(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}")

    def _replay(self, adapter: Adapter, path: Path) -> bool:
        events = adapter.scan(path, self.skipped)
        if events == []:
            self.parts.add(path)
        sender, written = adapter.sender(local=False, followed=True), path.stat().st_mtime
        for event in events or ():
            self.hasher.clean(event)
            self.replay.add(event, sender, written)
            if len(self.replay) > MAX_RUNS:
                limit = f"the limit of {MAX_RUNS:,} runs in one scan"
                raise click.UsageError(f"{path}: more than {limit}: name fewer files")
            self.events += 1
            if self.events % 500 == 0:
                self.bar.update(self.bar_task, events=self.events)
        return events is not None


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        return sum(_size(it) for it in path.iterdir() if not it.is_symlink()) if path.is_dir() else path.stat().st_size
    return 0
