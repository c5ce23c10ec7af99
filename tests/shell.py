import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.live import WATCHD, free_port


class Shell:
    """Runs `watchd run` in a folder of its own, with a fresh home and no daemon unless one is named."""

    def __init__(self, folder):
        self.work, self.temp, self.started = folder / "work", folder / "temp", []
        self.work.mkdir()
        self.temp.mkdir()
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env = {"PATH": path, "HOME": str(folder / "home"), "TMPDIR": str(self.temp), "LANG": "C.UTF-8"}
        self.env["WATCHD_URL"] = f"http://127.0.0.1:{free_port()}"

    def start(self, *options, script=None, command=None, env=None):
        command = [*WATCHD, "run", *map(str, options), "--", *(command or ["sh", "-c", script])]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = self.env | (env or {})
        self.started.append(subprocess.Popen(command, cwd=self.work, env=env, text=True, process_group=0, **pipes))
        return self.started[-1]

    def run(self, *options, **keywords):
        return self.finish(self.start(*options, **keywords))

    def finish(self, process):
        out, err = process.communicate(timeout=90)
        assert "Traceback" not in err, err
        assert list(self.temp.iterdir()) == []
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
