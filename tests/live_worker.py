"""A real `watchd worker` process on loopback, and a relay that stands for the network between it and the daemon."""

import contextlib
import socket
import socketserver
import subprocess
import sys
import textwrap
import threading

from tests.live import WATCHD, Live, eventually

TOKEN = "token-of-the-worker-ci"
_PATCHED = """
from unittest import mock
from watchd.cli.main import main
for name, value in {constants!r}.items():
    mock.patch(name, value).start()
main()
"""


class LiveWorker(Live):
    """Agents `send` to it as to a daemon. `constants` changes limits that have no setting."""

    def __init__(self, folder, daemon_url, config="", env=None, *, constants=None, prefix=()):
        folder.mkdir(exist_ok=True)
        super().__init__(folder, config, {"WATCHD_URL": daemon_url, "WATCHD_WORKER_TOKEN": TOKEN} | (env or {}))
        program = [sys.executable, "-c", _PATCHED.format(constants=constants)] if constants else WATCHD
        self.command = [*prefix, *program, "worker", "-c", self.config]

    def configure(self, config):
        whole = f"version: 1\nlisten: 127.0.0.1:{self.port}\n{textwrap.dedent(config)}"
        self.config.write_text(whole.replace("FOLDER", str(self.folder)))

    def launch(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.env, cwd=self.folder, stdout=log, stderr=log)

    def start_cut_off(self):
        self.launch()
        eventually(lambda: self.answers("/healthz"), 60)
        return self

    def is_connected(self):
        return self.http.get("/readyz").is_success

    def refusal(self):
        """Its exit status and what it says, when it will not start."""
        result = subprocess.run(self.command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=60)
        return result.returncode, result.stdout + result.stderr

    def cli(self, *arguments, env=None):
        """As an agent on its host, which has neither its token nor the daemon's address."""
        return super().cli(*arguments, env={"WATCHD_URL": self.url, "WATCHD_WORKER_TOKEN": ""} | (env or {}))


class Relay(socketserver.ThreadingTCPServer):
    """Passes each connection to the first of `ports` that takes it, and keeps the bytes of both directions."""

    daemon_threads = True

    def __init__(self, *ports):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.url, self.ports, self.streams = f"http://127.0.0.1:{self.server_address[1]}", list(ports), []
        self.connections, self.refusing, self.flowing = set(), False, threading.Event()
        self.drop_next = False  # the next bytes to the daemon end their connection instead
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def refuse(self):
        self.refusing = True
        for connection in list(self.connections):
            _hang_up(connection)

    def hang(self):
        """What is sent meanwhile arrives after `mend`, even if its sender has given up."""
        self.flowing.clear()

    def mend(self):
        self.refusing = False
        self.flowing.set()

    def recorded(self):
        return b"\n".join(self.streams)

    def close(self):
        self.refuse()
        self.flowing.set()
        self.shutdown()
        self.server_close()


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Passing(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.add(self.request)
        if not self.server.refusing and (daemon := self._connect()):
            with daemon:
                back = threading.Thread(target=self._pass, args=(daemon, self.request), daemon=True)
                back.start()
                self._pass(self.request, daemon)
                back.join()
        self.server.connections.discard(self.request)

    def _connect(self):
        for port in self.server.ports:
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", port))
        return None

    def _pass(self, source, target):
        self.server.streams.append(stream := bytearray())
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source is self.request and self.server.drop_next:
                    self.server.drop_next = False
                    break
                stream += data
                self.server.flowing.wait()
                target.sendall(data)
        self.server.flowing.wait()
        _hang_up(target)
