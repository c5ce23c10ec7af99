"""Which runs only one node can watch, and what their owners are told when that node is gone."""

from collections.abc import Iterable, Iterator

from watchd.recovery.response import Notice
from watchd.runs import identity, liveness
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task


def home_of(run: RunRecord, task: Task) -> str | None:
    """The only node that may probe and recover the run, if there is one."""
    return task.node or run.identity.node


def place(run: RunRecord, task: Task, node: str, now: float) -> None:
    """After `node` has changed the run. A pid or a directory means something only on the host that reported it."""
    who = run.identity
    if who.node is None and (run.liveness.processes or (who.local and (who.workdir or who.followed))):
        identity.bind(run, node)
    if who.node and task.node not in (None, who.node):
        identity.bind(run, None)
        liveness.keep_processes(run, lambda _: False)
    elif who.node != node:
        liveness.keep_processes(run, lambda each: each.since < now)


def notices_for_gone(node: str, catalog: Catalog, runs: Iterable[RunRecord]) -> Iterator[Notice]:
    unfinished = [run for run in runs if not (run.verdict and run.verdict.state in ("complete", "ended"))]
    tasks = [task for task in (*catalog.tasks.values(), catalog.defaults) if task.node == node]
    tasks += [catalog.task_of(run) for run in unfinished if run.identity.node == node]
    summary = f"The watchd node {node} is gone."
    text = f"{summary}\nRuns that only it can watch are uncertain, and watchd will not act on them. Check its host."
    data = {"run": None, "task": None, "node": node, "title": f"node {node} is gone", "summary": summary, "text": text}
    for owner in sorted({task.owner for task in tasks if task.owner and task.mode != "observe"}):
        yield Notice("node.gone", owner, data)
