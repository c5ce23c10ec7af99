"""What `watchd check` says of a task that is `always_on`."""

from collections.abc import Iterator, Mapping

from watchd.adapter import Adapter
from watchd.tasks.offers import names_pid
from watchd.tasks.task import Task


def warnings(name: str, tasks: Mapping[str, Task], adapters: Mapping[str, Adapter]) -> Iterator[str]:
    """`tasks` are those that are `always_on`."""
    if (task := tasks.get(name)) is None:
        return
    runtime = task.runtime
    if names_pid(task.recovery.unreachable):
        yield "a service has no {pid}, so its `unreachable` action cannot run: restart it through its service manager"
    if not (runtime in adapters and adapters[runtime].hosts_runs):
        if not (task.reachable or task.heartbeat):
            yield (
                "it is `always_on`, but its death shows only if it reports a pid on this host, and a hang never does:"
                " set `heartbeat` or `reachable`"
            )
        return
    if not (task.reachable or adapters[runtime].can_tell_if_up()):
        yield f"it is `always_on`, but nothing could show its death: set `reachable`, or the `gateway` of {runtime}"
    if task.heartbeat:
        yield f"silence does not miss its `heartbeat`, as an idle {runtime} sends nothing: watchd asks it instead"
    if (first := next(each for each, it in tasks.items() if it.runtime == runtime)) != name:
        yield f"{first} is `always_on` for {runtime} too, so one death gives two notices: keep the key on one task"
