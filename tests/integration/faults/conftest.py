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
        each.close()
        log = each.log.read_text() if each.log.exists() else ""
        print(log[-20_000:])  # shown if the test fails
        assert "Traceback" not in log
