"""The common spellings of an address, each against a real server."""

from contextlib import closing
from urllib.parse import quote

import pytest

from tests.integration.postgresql import PASSWORD
from tests.live import free_port
from watchd.config.service import Service
from watchd.errors import StoreError
from watchd.store.database import Store, read_key


@pytest.mark.parametrize(
    "address",
    [
        "postgres://{login}@127.0.0.1:{port}/{name}",
        "postgresql+psycopg://{login}@127.0.0.1:{port}/{name}?sslmode=disable",
        "postgresql+psycopg2://{login}@localhost:{port}/{name}",
        "postgresql://{login}@127.0.0.1:{closed},127.0.0.1:{port}/{name}?application_name=a%20b",
        "postgresql://{login}@[::1]:{closed},[::ffff:127.0.0.1]:{port}/{name}",
        "postgresql://{login}@[::ffff:127.0.0.1]:{port}/{name}",
        "postgresql://{login}@/{name}?host=127.0.0.1:{closed}&host=127.0.0.1:{port}",
        "postgresql://{login}@{quoted_folder}:{port}/{name}",
        "postgresql://{login}@/{name}?host={folder}&port={port}",
        "postgresql://%77atchd:{quoted_password}@127.0.0.1:{port}/{quoted_name}",
    ],
)
def test_each_spelling_reaches_the_same_database(postgresql, database, address):
    name, folder = database.rpartition("/")[2], str(postgresql.folder)
    parts = {"login": f"watchd:{PASSWORD}", "port": postgresql.port, "closed": free_port(), "name": name}
    parts |= {"folder": folder, "quoted_folder": quote(folder, safe="")}
    parts |= {"quoted_password": PASSWORD.replace("-", "%2D"), "quoted_name": name.replace("w", "%77")}
    with closing(Store(Service(database=address.format(**parts)).database, "a")) as store:
        assert store.key == read_key(database)


def test_hosts_and_ports_that_do_not_pair_up_are_refused_without_the_password():
    with pytest.raises(StoreError, match="write the hosts before the database") as caught:
        Store(Service(database=f"postgresql://u:{PASSWORD}@/db?host=127.0.0.1,::1&port=1,2,3").database)
    assert PASSWORD not in str(caught.value)
