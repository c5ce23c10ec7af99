from contextlib import ExitStack

from tests.daemon.test_task_metrics import parsed
from tests.live import Live, eventually

TASKS = 'tasks: {job: {workdir: /, outcome: [{command: ["true"]}], cap: {day_usd: 50}}}'


def test_every_node_reports_the_figures_of_all(database, tmp_path):
    with ExitStack() as stack:
        nodes = []
        for name in "ab":
            (tmp_path / name).mkdir()
            nodes.append(node := Live(tmp_path / name, f"database: {database}\nnode: {name}\n{TASKS}"))
            stack.callback(node.close_and_check_log)
            node.start().send("usage", name, cost_usd=2)
            node.send("claim", name)
            node.until("complete", name)

        def scrape(node):
            return parsed(node.http.get("/metrics/tasks").raise_for_status().text)

        eventually(lambda: scrape(nodes[0])["turns_24h", "job", "complete"] == 2)
        first, second = map(scrape, nodes)
    assert first == second and first["last_complete_timestamp_seconds", "job"] > 0
    assert (first["runs", "job", "complete"], first["cost_usd_24h", "job"], first["spent_usd_24h", "job"]) == (2, 4, 4)
