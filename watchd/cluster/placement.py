"""Which runs only one node can watch, and what their owners are told when that node is gone."""

from collections.abc import Iterable, Iterator

from watchd.recovery.response import Notice
from watchd.runs.record import RunRecord
from watchd.tasks.task import Catalog, Task


def home_of(run: RunRecord, task: Task) -> str | None:
    """The only node that may probe and recover the run, if there is one."""
    return task.node or run.node


def place(run: RunRecord, task: Task, node: str, now: float) -> None:
    """After `node` has changed the run. A pid or a directory means something only on the host that reported it."""
    if run.node is None and (run.processes or (run.local and (run.workdir or run.followed))):
        run.node = node
    if run.node and task.node not in (None, run.node):
        run.node, run.local, run.processes = None, False, {}
    elif run.node != node:
        run.processes = {pid: each for pid, each in run.processes.items() if each.since < now}


def notices_for_gone(node: str, catalog: Catalog, runs: Iterable[RunRecord]) -> Iterator[Notice]:
    unfinished = [run for run in runs if not (run.verdict and run.verdict.state in ("complete", "ended"))]
    tasks = [task for task in (*catalog.tasks.values(), catalog.defaults) if task.node == node]
    tasks += [catalog.task_of(run) for run in unfinished if run.node == node]
    summary = f"The watchd node {node} is gone."
    text = f"{summary}\nRuns that only it can watch are uncertain, and watchd will not act on them. Check its host."
    data = {"run": None, "task": None, "node": node, "title": f"node {node} is gone", "summary": summary, "text": text}
    for owner in sorted({task.owner for task in tasks if task.owner and task.mode != "observe"}):
        yield Notice("node.gone", owner, data)
