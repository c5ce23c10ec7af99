import socket

import pytest
from apprise import NotifyBase

from tests.channels.stand_ins import MailServer, Service


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """These tests hold addresses of real services, and nothing may go to one, not even through a proxy."""
    look_up = socket.getaddrinfo

    def only_local(host, *arguments, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), host
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_local)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)


@pytest.fixture
def service():
    with Service() as service:
        yield service


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server
