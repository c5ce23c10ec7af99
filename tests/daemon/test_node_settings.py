"""What can be shown of several nodes without a PostgreSQL. tests/integration has the rest."""

import time
from dataclasses import replace

import pytest

from watchd.config.document import ConfigError
from watchd.config.load import load_config
from watchd.config.service import load_service


def config(folder, text):
    (folder / "watchd.yaml").write_text(f"version: 1\n{text}\n")
    return folder / "watchd.yaml"


@pytest.mark.parametrize("address", ["u:se@cret@host/db", "u:se/cret@host/db", "u:secret/db", "u:secret@host"])
def test_an_address_that_could_leak_its_password_is_refused_without_showing_it(tmp_path, address):
    with pytest.raises(ConfigError, match="percent-encoded") as caught:
        load_config(config(tmp_path, f"database: postgresql://{address}"))
    assert "cret" not in str(caught.value)


def test_a_task_cannot_name_another_node_on_sqlite(tmp_path):
    with pytest.raises(ConfigError, match=r"tasks\.job\.node: with SQLite there is no other node"):
        load_config(config(tmp_path, "node: a\ntasks: {job: {node: b}}"))


def test_only_a_command_that_needs_the_database_needs_its_variable(tmp_path):
    path = config(tmp_path, "listen: 127.0.0.1:9\ndatabase: ${WATCHD_DATABASE}")
    assert load_service(path).port == 9
    with pytest.raises(ConfigError, match="WATCHD_DATABASE is not set"):
        load_service(path, "database")


@pytest.mark.parametrize(("lease_left", "result"), [(60, "done"), (-1, "not_started")])
def test_an_order_is_performed_only_within_its_lease(timeline, tmp_path, lease_left, result):
    t = timeline("mode: recover\nworkdir: .\nrecovery: {failed: {command: [touch, acted], reversible: true}}")
    t.send("end", status="error")
    t.wait("5s")
    t.perform(replace(t.orders[0], act_by=time.time() + lease_left))
    assert t.trail("action") == ["started", result] and (tmp_path / "acted").exists() == (result == "done")
