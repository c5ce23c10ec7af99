import subprocess
from contextlib import closing

import pytest

from tests.daemon.test_store import TestAnyDatabase  # noqa: F401
from tests.integration.postgresql import PASSWORD, program
from tests.live import eventually, free_port
from watchd.errors import StoreError
from watchd.store.database import Store, read_key


def test_a_node_that_freezes_with_a_lock_loses_it_and_commits_nothing(database):
    with closing(Store(database, "a")) as frozen, closing(Store(database, "b", lease=1)) as other:
        frozen.key_values.lock("actions")
        frozen.incidents.add_action("i1", "job", 1)

        def takes_the_lock():
            with other.transaction():
                other.end_frozen_transactions()
                return other.key_values.try_lock("actions")

        eventually(takes_the_lock)
        with pytest.raises(StoreError), frozen.transaction():
            frozen.incidents.add_action("i2", "job", 1)
        assert frozen.incidents.actions_since("job", 0) == 0


def test_errors_never_show_the_password(postgresql):
    right = postgresql.url("postgres")
    wrong = {
        "authentication failed": right.replace(PASSWORD, f"{PASSWORD}x"),
        "does not exist": postgresql.url("nothing"),
        "refused": right.replace(f":{postgresql.port}", f":{free_port()}"),
        "invalid connection option": f"{right}?password={PASSWORD}&colour=red",
    }
    for why, address in wrong.items():
        with pytest.raises(StoreError, match=why) as caught:
            Store(address, "a")
        assert PASSWORD not in str(caught.value)


def test_a_dump_taken_while_a_node_runs_can_be_restored(postgresql, database, tmp_path):
    copy = postgresql.new_database()
    with closing(Store(database, "a")) as store:
        subprocess.run([program("pg_dump"), "--format=custom", "--file", tmp_path / "dump", database], check=True)
        subprocess.run([program("pg_restore"), "--dbname", copy, tmp_path / "dump"], check=True)
        assert read_key(copy) == store.key
