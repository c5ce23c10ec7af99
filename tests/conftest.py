import os
import signal

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tests.live import Live
from tests.shell import Shell
from tests.timeline import Timeline
from watchd.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell ignores SIGINT in what it starts in the background, and every process of a test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _away_from_the_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    prefixes = ("WATCHD_", "CLAUDE_", "CODEX_", "GEMINI_", "OPENCLAW_", "OTEL_")
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        monkeypatch.delenv(name)


@pytest.fixture
def timeline(tmp_path):
    made = []

    def make(task="", more="", **options):
        made.append(Timeline(tmp_path, task, more, **options))
        return made[-1]

    yield make
    for each in made:
        each.store.close()


@pytest.fixture
def live(tmp_path):
    made = []

    def make(config="", **options):
        made.append(Live(tmp_path, config, **options))
        return made[-1].start()

    yield make
    for each in made:
        each.close()
        print(each.log.read_text())  # shown if the test fails
        assert "Traceback" not in each.log.read_text()


@pytest.fixture
def shell(tmp_path):
    yield (made := Shell(tmp_path))
    made.close()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False, **options
    )
