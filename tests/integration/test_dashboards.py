"""The files in dashboards/, against promtool, and against a real Prometheus that scrapes a real daemon."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

import httpx
import pytest
import yaml

from tests.integration.test_install import copy_checkout
from tests.live import Live, eventually, free_port

ROOT = Path(__file__).parents[2]
FILES, BIN = ROOT / "dashboards", ROOT / ".tools/prometheus/usr/bin"
DASHBOARD = json.loads((FILES / "grafana.json").read_text())
RULES = [rule for group in yaml.safe_load((FILES / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
ODD_NAME = 'a "quoted" \\ näme'
CONFIG = f"""
auth: {{operators: {{oncall: operator-token}}, viewers: {{prometheus: viewer-token}}}}
sources: {{otel: {{}}}}
tasks:
  job: {{workdir: FOLDER, outcome: [{{command: ["true"]}}], cap: {{day_usd: 50}}}}
  '{ODD_NAME}': {{}}
"""


def promtool(*arguments, **options):
    result = subprocess.run([BIN / "promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    live = Live(tmp_path_factory.mktemp("daemon"), CONFIG, token="operator-token")
    try:
        live.start().send("usage", "good", cost_usd=2)
        live.send("claim", "good")
        live.send("usage", "bad", cost_usd=3, task=ODD_NAME)
        live.send("end", "bad", status="error", task=ODD_NAME)
        live.until("complete", "good")
        live.until("failed", "bad")
        yield live
    finally:
        live.close_and_check_log()


@pytest.fixture(scope="module")
def query(daemon, tmp_path_factory):
    """Prometheus has the shipped config. It scrapes the daemon under two names, as it would two nodes."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    nodes = f'"127.0.0.1:{daemon.port}", "localhost:{daemon.port}"'
    config = (FILES / "prometheus.yml").read_text().replace('"127.0.0.1:7318"', nodes)
    (folder / "prometheus.yml").write_text(config + "global: {scrape_interval: 1s}")
    (folder / "watchd-token").write_text("viewer-token\n")
    shutil.copy(FILES / "alerts.yml", folder)
    command = [BIN / "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def ask(expression):
        expression = expression.replace("$task", ".*").replace("$__rate_interval", "1m")
        reply = httpx.post(f"http://{address}/api/v1/query", data={"query": expression}, trust_env=False, timeout=60)
        return reply.raise_for_status().json()["data"]["result"]

    def has_scraped():
        assert server.poll() is None
        try:
            return len(ask("sum_over_time(up[1m]) >= 2")) == 4
        except httpx.HTTPError:
            return False

    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, env={}) as server:
        try:
            eventually(has_scraped, 90)
            yield ask
        finally:
            server.terminate()


@pytest.mark.parametrize("path", ["/metrics", "/metrics/tasks"])
def test_promtool_accepts_the_metrics(daemon, path):
    promtool("check", "metrics", input=daemon.http.get(path).raise_for_status().text)


def test_every_series_and_label_of_the_dashboard_and_the_rules_exists(query):
    labels = defaultdict(set)
    for series in query('{__name__=~"watchd_.*|up"}'):
        labels[series["metric"]["__name__"]] |= series["metric"].keys()
    uses = [(it["expr"], it["legendFormat"]) for it in TARGETS] + [(it["expr"], str(it["annotations"])) for it in RULES]
    for expression, text in uses:
        selectors = re.findall(r'(?<![\w"|])(watchd_\w+|up\b)(\{.*?\})?', expression)
        assert selectors, expression
        groups = re.findall(r"\w+", " ".join(re.findall(r"(?:by|without) \((.*?)\)", expression)))
        shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text)
        for name, matchers in selectors:
            assert query(name + matchers), expression
            assert {*groups, *shown, *re.findall(r"(\w+)=", matchers)} <= labels[name], expression
    name, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"]).groups()
    assert {series["metric"][label] for series in query(name)} == {"job", ODD_NAME, "(no task)"}


def test_every_panel_has_data_and_counts_two_nodes_once(query):
    assert [target["expr"] for target in TARGETS if not query(target["expr"])] == []
    first = {panel["title"]: float(query(panel["targets"][0]["expr"])[0]["value"][1]) for panel in DASHBOARD["panels"]}
    wanted = {"Complete, 24 h": 0.5, "Cost, 24 h": 5, "Wasted, 24 h": 3, "Open incidents": 1}
    assert wanted.items() | {("Share of the daily cap", 0.04)} <= first.items()


def test_no_rule_holds_for_a_healthy_daemon(query):
    assert [rule["alert"] for rule in RULES if query(rule["expr"])] == []


def turns(complete, false_success, failed):
    counts = {"complete": complete, "false_success": false_success, "failed": failed}
    return {f'watchd_task_turns_24h{{result="{result}"}}': count for result, count in counts.items()}


def dollars(**amounts):
    return {f"watchd_task_{name}_usd_24h{{}}": amount for name, amount in amounts.items()}


# For each alert: how many fire with two nodes, the series that set it off, and some that must not.
CASES = {
    "WatchdScrapeFails": (2, {'up{job="watchd-tasks"}': 0}, {'up{job="watchd"}': 1, 'up{job="other"}': 0}),
    "WatchdNotJudging": (2, {"watchd_ready{}": 0}, {"watchd_ready{}": 1}),
    "WatchdNoticesUndelivered": (
        1,
        {'watchd_undelivered_notices{status="retrying"}': 1},
        {'watchd_undelivered_notices{status="given_up"}': 1},
    ),
    "WatchdSourceUnreadable": (2, {"watchd_source_readable{}": 0}, {"watchd_source_readable{}": 1}),
    "WatchdReloadFailed": (2, {"watchd_reload_failed{}": 1}, {"watchd_reload_failed{}": 0}),
    "WatchdBrakeOn": (1, {"watchd_braked{}": 1}, {"watchd_braked{}": 0}),
    "WatchdLeftPaused": (1, {"watchd_paused{}": 1}, {"watchd_paused{}": 0}),
    "WatchdTaskNearDayCap": (1, dollars(spent=81, cap=100), dollars(spent=80, cap=100), dollars(spent=900)),
    "WatchdTaskMostlyFailing": (1, turns(4, 3, 2), turns(5, 3, 2), turns(0, 2, 2), turns(0, 0, 0)),
    "WatchdTaskWastingMoney": (1, dollars(wasted=10, cost=19), dollars(wasted=10, cost=20), dollars(wasted=9, cost=9)),
}


def rule_test(series, firing):
    def on_node(name, node):
        return name.replace("}", f',instance="{node}"}}').replace("{,", "{")

    inputs = [{"series": on_node(it, node), "values": f"{value}x300"} for it, value in series.items() for node in "ab"]
    samples = [{"labels": f'{{alertname="{name}"}}', "value": count} for name, count in firing.items()]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "5h", "exp_samples": samples}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_promtool_accepts_the_rules_and_each_fires_only_when_it_should(tmp_path):
    assert list(CASES) == [rule["alert"] for rule in RULES]
    tests = [rule_test(series, {name: count}) for name, (count, series, *_) in CASES.items()]
    tests += [rule_test(series, {}) for _, _, *quiet in CASES.values() for series in quiet]
    (tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(FILES / "alerts.yml")], "tests": tests}))
    promtool("check", "rules", FILES / "alerts.yml")
    promtool("test", "rules", tmp_path / "tests.yml")


def test_the_source_archive_has_the_files_to_import_and_the_units(tmp_path):
    build = [sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path]
    subprocess.run(build, cwd=copy_checkout(tmp_path / "project"), check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {str(path.relative_to(ROOT)) for path in (*FILES.iterdir(), *(ROOT / "systemd").rglob("*"))} <= names
