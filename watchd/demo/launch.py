"""Starts the demo's daemon and agents in a temporary folder, and clears them away."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from watchd.demo import agents
from watchd.errors import BadInputError
from watchd.system import httpclient


@contextmanager
def launch() -> Iterator[Path]:
    """Yields the config's path."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="watchd-demo-")))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        config, log_path, url = folder / "watchd.yaml", folder / "log", f"http://127.0.0.1:{port}"
        config.write_text((files("watchd.demo") / "demo.yaml").read_text().replace("PORT", str(port)))
        log = stack.enter_context(log_path.open("w"))

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], cwd=folder, stderr=log))
            stack.callback(process.terminate)
            return process

        daemon = start("-m", "watchd", "serve", "-c", str(config))
        while not _is_ready(url):
            if daemon.poll() is not None:
                raise BadInputError(f"the demo's daemon did not start:\n{log_path.read_text()}")
            time.sleep(0.1)
        for name in agents.AGENTS:
            start(agents.__file__, url, name)
        yield config


def _is_ready(url: str) -> bool:
    with suppress(httpclient.NoReplyError):
        return httpclient.request("GET", f"{url}/readyz", seconds=1, headers={}).ok
    return False
