import pytest

from tests.integration.faults.daemon import JOB, Daemon


@pytest.fixture
def make(tmp_path):
    """Makes a daemon, and does not start it."""
    made = []

    def make(config=JOB, **options):
        made.append(Daemon(tmp_path, config, **options))
        return made[-1]

    yield make
    for each in made:
        each.close_and_check_log()
