"""A real Mosquitto on loopback, which keeps its sessions and messages across a restart."""

import getpass
import os
import shutil
import socket
import subprocess

from tests.live import eventually, free_port


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self.config, self.process = free_port(), folder / "mosquitto.conf", None
        keep = f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0"
        self.config.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{keep}\n{settings}\n")

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.process = subprocess.Popen([program, "-c", self.config])
        eventually(self._answers)
        return self

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
