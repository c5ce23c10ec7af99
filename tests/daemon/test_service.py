"""Reloads, the daemon's own health, and the pages without a browser."""

import re
import signal

from prometheus_client.parser import text_string_to_metric_families

from tests.live import eventually


def metrics(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_reload_takes_a_good_config_and_keeps_the_old_one_on_a_bad_one(live):
    daemon = live()
    daemon.send("start")

    def reload(config):
        before = daemon.log.read_text().count('"reload')
        daemon.configure(config)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.log.read_text().count('"reload') > before)

    reload("tasks: {job: {owner: ops}}")
    assert daemon.view()["task"] == "job"
    for config, why in (("tasks: {job: {ownr: ops}}", "did you mean `owner`?"), ("sources: {native: {}}", "a restart")):
        reload(config)
        assert why in daemon.cli("status").stdout and metrics(daemon)["watchd_reload_failed",] == 1
    daemon.send("end", status="error")
    daemon.notice("run.failed")
    reload("auth: {operators: {oncall: new-token}}")
    assert daemon.http.get("/v1/runs").status_code == 401


def test_metrics_name_no_run_or_task_and_the_heartbeat_goes_out_with_a_secret_from_a_credential(live, tmp_path):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/SWITCH").write_text("private-path\n")
    config = 'heartbeat: {url: "HOOK/${SWITCH}", every: 1s}\ntasks: {job: {}}'
    daemon = live(config, env={"CREDENTIALS_DIRECTORY": str(tmp_path / "credentials")})
    daemon.send("end", status="error")
    found = metrics(daemon)
    assert (found["watchd_runs", "failed"], found["watchd_runs", "stuck"], found["watchd_ready",]) == (1, 0, 1)
    assert found["watchd_events_total", "native"] == found["watchd_incident_steps_total", "failed", "verdict"] == 1
    assert not {"r1", "job"} & {part for key in found for part in key}
    eventually(lambda: [path for path, _, _ in daemon.hook.requests][:2] == ["/private-path"] * 2)


def test_without_auth_the_page_is_local_only_and_cannot_approve(live):
    daemon = live("tasks: {job: {owner: ops, mode: recover, recovery: {failed: {command: [wipe]}}}}")
    daemon.send("end", status="error")
    name = daemon.notice("approval.requested")["approval"]["id"]
    assert daemon.http.get("/", headers={"host": "rebound.example"}).status_code == 403
    form = {"form_token": re.search(r'name="form_token" value="(\w+)"', daemon.http.get("/").text)[1]}
    assert daemon.http.post("/do/approve", data=form | {"id": name}).status_code == 403
    assert daemon.http.post("/do/pause").status_code == 403
    done = daemon.http.post("/do/pause", data=form | {"back": "//elsewhere.example"})
    assert (done.status_code, done.headers["location"]) == (303, "/")
    assert daemon.http.get("/v1/approvals").json()["approvals"][0]["status"] == "pending"
