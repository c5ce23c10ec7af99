"""python -m tests.compatibility: records this version as a release, in releases/<version>."""

import json
import lzma
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.timeline import Timeline

from . import history
from .surface import surface

release = Path(__file__).parent / "releases" / version("agent-watchd")
if release.exists():
    sys.exit(f"{release.name} is recorded already, and a record never changes: raise the version first.")
with TemporaryDirectory() as folder:
    t = Timeline(Path(folder), history.TASK, history.MORE)
    history.play(t)
    t.do(lambda engine: engine.cluster.leave(engine))
    t.store.close()
    database = Path(folder, "watchd.db").read_bytes()
    t.store = None
    t.restart()
    runs = t.do(lambda engine: [run.id for run in engine.store.runs.updated_since(0)])
    expected = {"now": t.now, "shown": history.shown(t, runs)}
    release.mkdir(parents=True)
    (release / "watchd.yaml").write_text(Path(folder, "watchd.yaml").read_text())
(release / "watchd.db.xz").write_bytes(lzma.compress(database))
(release / "shown.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
(release / "surface.txt").write_text("\n".join(surface()) + "\n")
