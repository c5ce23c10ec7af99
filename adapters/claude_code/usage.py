"""The transcripts of the sessions that `watchd run` has started."""

from collections.abc import Iterable
from pathlib import Path

import psutil

from watchd.adapter.usage_follower import LineReader, UsageFollower

from .history import subagent_files, transcript_of
from .status import read_status
from .transcript import ClaudeMemory


class ClaudeUsage(UsageFollower):
    def _reader(self, path: Path, session: str) -> LineReader:
        return transcript_of(path, session, self._hasher, ClaudeMemory()).read

    def _subagent_files(self, path: Path, session: str, now: float) -> Iterable[Path]:
        return subagent_files(path)

    def _sessions_of(self, process: psutil.Process, now: float) -> Iterable[tuple[str, Path]]:
        """Its status file names the session. The projects are searched only while no known file is there."""
        env = process.environ()
        home = Path(process.cwd(), env.get("CLAUDE_CONFIG_DIR") or Path(env["HOME"], ".claude"))
        if not (status := read_status(home / "sessions" / f"{process.pid}.json")):
            return []
        known = self._sessions.get((status.session_id, self._run_of(process)))
        paths = [path for path in known.named if path.exists()] if known else []
        return [(status.session_id, path) for path in paths or home.glob(f"projects/*/{status.session_id}.jsonl")]
