import pytest

from tests.probes.bench import Bench, Page


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def page():
    with Page() as server:
        yield server
        server.shutdown()
