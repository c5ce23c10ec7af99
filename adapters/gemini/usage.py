"""The files of the sessions that `watchd run` has started."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from watchd.adapter import jsonlines
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS

from ..sessions import SessionAdapter
from ..sessions.reader import first_value
from ..sessions.usage import SessionUsage
from .one_run import HOME, is_in_own_home

_NO_SESSION = {"-v", "--version", "-h", "--help", "--list-sessions", "mcp", "extensions", "skills", "hooks"}


class GeminiUsage(SessionUsage):
    def __init__(self, adapter: SessionAdapter) -> None:
        super().__init__(adapter)
        self._alone_since: Recent[int, float] = Recent(SESSIONS)  # by pid

    def _subagent_files(self, path: Path, session: str, now: float) -> Iterable[Path]:
        folder = path.parent / session
        return folder.glob("*.jsonl") if folder.parent == path.parent else ()

    def _sessions_of(self, process: psutil.Process, now: float) -> Iterator[tuple[str, Path]]:
        """Nothing ties a file to a process. It is the run's if it changes with no other Gemini in its directory."""
        env, directory = process.environ(), process.cwd()
        home = Path(directory, env.get(HOME) or env["HOME"], ".gemini")
        if is_in_own_home(str(home)):  # its hooks name the file
            return
        if not self._is_alone(directory, self._run_of(process)):
            self._alone_since.pop(process.pid)
            return
        since = self._alone_since.put(process.pid, self._alone_since.get(process.pid) or now)
        project = jsonlines.loads(jsonlines.read_bytes(home / "projects.json"))["projects"][directory]
        for path in (home / "tmp" / project / "chats").glob("session-*.jsonl"):
            if path.stat().st_mtime >= since:
                yield str(first_value(path)["sessionId"]), path

    def _must_have_a_session(self, process: psutil.Process, arguments: list[str]) -> bool:
        is_gemini = Path(process.cmdline()[0]).name in ("node", self.program)  # and not `tail gemini.log`
        has_hooks = is_in_own_home(str(Path(process.environ().get(HOME, ""), ".gemini")))
        return is_gemini and not has_hooks and not _NO_SESSION & set(arguments)

    def _is_alone(self, directory: str, run: str) -> bool:
        for other, _ in self._adapter._processes():
            with contextlib.suppress(psutil.Error):
                if other.cwd() == directory and self._run_of(other) != run:
                    return False
        return True
