import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import click

from watchd.adapter import Endpoint, adapter_classes
from watchd.cli.remote import Remote, with_remote
from watchd.errors import BadInputError
from watchd.privacy.redactor import Redactor
from watchd.reporter import Reporter, new_run_id
from watchd.units import parse_duration

_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_LAST_WORDS_S = 10  # enough for watchd to restart


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--task", envvar="WATCHD_TASK", help="The task that it belongs to. Default: $WATCHD_TASK.")
@click.option("--run", "name", help="The run's id. Default: a new one.")
@click.option("--heartbeat", type=parse_duration, default="5s", metavar="DURATION", help="How often. Default: 5s.")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@with_remote
def run(remote: Remote, task: str | None, name: str | None, heartbeat: float, command: tuple[str, ...]) -> None:
    """Run COMMAND as a watched run. Its input, output, signals and exit status pass through.

    Exit status 0 claims success, and the task's outcome is checked. The command runs even if watchd is down.

    \b
      watchd run --task backup -- ./backup.sh --full
    """
    try:
        endpoint = Endpoint(remote.url, remote.ingest_token)
    except BadInputError as error:  # a slip in watchd's config must not cancel the job
        click.echo(f"watchd: {error}", err=True)
        endpoint = Endpoint(Remote(None, remote.given_url).url, remote.given_token)
    name = name or new_run_id(task)
    common = {"run": name, "task": task, "retry_of": os.environ.get("WATCHD_RETRY_OF")}
    logging.getLogger("watchd").disabled = True  # the command's output stays its own
    reporter = Reporter(endpoint.url, endpoint.token, common, heartbeat_s=max(heartbeat, 0.1), collects=False)
    anew = name != os.environ.get("WATCHD_RUN")  # else it is a part of the run that started it
    reporter.send("start", pid=os.getpid(), host=socket.gethostname(), workdir=str(Path.cwd()), new_turn=anew)
    status = _run(command, _environment(endpoint, name, task, command[0]), reporter)

    how = "ok" if status == 0 else "cancelled" if status in (-signal.SIGINT, 128 + signal.SIGINT) else "error"
    reporter.send("end", status=how, reason=f"exit {status}" if status >= 0 else f"signal {-status}")
    if not reporter.drain(_LAST_WORDS_S, despite_trouble=reporter.has_reached):
        click.echo(f"watchd: the end of run {name} was not reported: {reporter.trouble}", err=True)
    if status < 0:  # a shell stops its loop only if its child died of the signal
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _environment(endpoint: Endpoint, name: str, task: str | None, program: str) -> dict[str, str]:
    ours = {"WATCHD_RUN": name, "WATCHD_TASK": task, "WATCHD_URL": endpoint.url, "WATCHD_TOKEN": endpoint.token}
    env = os.environ | {key: value for key, value in ours.items() if value} | {"WATCHD_COMMAND": Path(program).name}
    adapters = [each(runtime, None, Redactor(b"")) for runtime, each in adapter_classes().items()]
    return env | {key: value for each in adapters for key, value in each.environment(endpoint, name, task, env).items()}


def _run(command: tuple[str, ...], env: dict[str, str], reporter: Reporter) -> int:
    try:
        child = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        click.echo(f"watchd: {command[0]}: {error.strerror}", err=True)
        return 127 if isinstance(error, FileNotFoundError) else 126

    def pass_on(number: int, _: object) -> None:
        if not (number in _FROM_THE_TERMINAL and _in_foreground()):  # then the terminal has told the child itself
            child.send_signal(number)

    earlier = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    reporter.send("start", pid=child.pid, host=socket.gethostname())  # it may outlive this process
    try:
        return child.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
