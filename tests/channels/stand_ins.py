"""Services on loopback that take notices, and a way to send them one."""

import asyncio
import email
import email.policy
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from aiosmtpd.controller import Controller

from tests.live import free_port
from watchd.notify.channels import send
from watchd.notify.errors import UndeliveredError
from watchd.recovery.response import Notice
from watchd.system.httpclient import Http

SILENCE = "takes the request, and never answers"


def deliver(channel, text="It ended in error.", title="job failed", reached=None, kind="run.failed"):
    links = [{"url": url} for url in re.findall(r"https://watchd\.\S+", text)]
    data = {"title": title, "text": text, "approvals": links}

    async def once():
        http = Http()
        try:
            await send(channel, Notice(kind, "ops", data, "msg_1", 0), http, reached)
        finally:
            await http.close()

    asyncio.run(once())


def failure(channel, *arguments, **options):
    with pytest.raises(UndeliveredError) as caught:
        deliver(channel, *arguments, **options)
    return caught.value


class Service(ThreadingHTTPServer):
    """Keeps the fields of each request. `answer(fields)` gives a status, or a status and headers, or SILENCE."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.got, self.closing = f"127.0.0.1:{self.server_port}", [], threading.Event()
        self.answer, self.reply = lambda fields: 200, b"ok"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.got.append(fields := json.loads(body) if body.startswith("{") else dict(parse_qsl(body)))
        if (answer := self.server.answer(fields)) == SILENCE:
            self.server.closing.wait()
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response_only(status)
        for name, value in ({"content-length": len(self.server.reply)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.server.reply)


class MailServer:
    """Keeps each message as (recipient, message). It refuses those in `unknown`, and may not say that it has one."""

    def __init__(self):
        self.got, self.unknown, self.answers = [], set(), True
        self._controller = Controller(self, "127.0.0.1", port := free_port(), server_hostname="localhost")
        self.url = f"mailto://127.0.0.1:{port}?from=watchd@example.com"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.got += [(each, message) for each in envelope.rcpt_tos]
        if not self.answers:
            await asyncio.Event().wait()
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
