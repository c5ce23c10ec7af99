import json
import tarfile
from pathlib import Path

import pytest

from tests.otel.otlp import Sender

ARCHIVE = Path(__file__).with_name("captures.tar.xz")


class Capture:
    """The OTLP requests of a real framework's run against a scripted model. `CANARY_*` marks its private text.

    `truth` is what the model served and which tools began. `plain_count` is the sum over the distinct spans.
    """

    def __init__(self, folder):
        about = json.loads((folder / "about.json").read_text())
        self.folder, self.truth, self.plain_count = folder, about.get("truth"), about.get("plain_count")
        self.requests = [
            (at, name[3:].partition(".")[0], (folder / name).read_bytes(), name.endswith(".pb"))
            for name, at in about["arrivals"].items()
        ]


def capture_names():
    with tarfile.open(ARCHIVE) as archive:
        return sorted({name.partition("/")[0] for name in archive.getnames()} - {"claude_code"})


@pytest.fixture(scope="session")
def captures(tmp_path_factory):
    root = tmp_path_factory.mktemp("captures")
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            (root / member.name).parent.mkdir(exist_ok=True)
            (root / member.name).write_bytes(archive.extractfile(member).read())
    return lambda name: Capture(root / name)


@pytest.fixture
def sender(timeline):
    """Every run belongs to `job`, whose outcome fails until a test says otherwise."""

    def make(keys="", **options):
        return Sender(timeline(f"match: {{}}\nworkdir: .\nwindow: 1m\noutcome: [{{file: out.md}}]\n{keys}", **options))

    return make


@pytest.fixture
def playing(sender, captures):
    """A sender whose clock stands at a capture's first request, and the capture."""

    def make(name, keys=""):
        capture = captures(name)
        return sender(keys, start=capture.requests[0][0]), capture

    return make
