"""Each way in which watchd makes a request, behind a company's proxy and certificate authority."""

import asyncio
import socket
import subprocess
import sys

import pytest

from tests.live import free_port
from tests.network.servers import NAME, Proxy, Site
from watchd.config.channels import AppriseChannel, MqttChannel, WebhookChannel
from watchd.notify.channels import send
from watchd.notify.errors import UndeliveredError
from watchd.recovery.response import Notice
from watchd.system import httpclient
from watchd.system.httpclient import Http, NoReplyError

LOGIN, WRITTEN = "me:s3cr@t/x", "me:s3cr%40t%2Fx"
BROKEN = [
    {"ALL_PROXY": "socks4://me:s3cr@127.0.0.1:9"},
    {"http_proxy": "http://[", "https_proxy": "::", "NO_PROXY": "fd00::/8,[,a:b:c,*foo*,://,10.0.0.0/99"},
    {"HTTP_PROXY": "http://127.0.0.1:9", "SSL_CERT_FILE": "/gone.pem", "SSL_CERT_DIR": "/gone"},
]


def notify(channel):
    async def once():
        http = Http()
        try:
            await send(channel, Notice("test", "", {"title": "t", "text": "t"}, "msg_1", 0), http)
        finally:
            await http.close()

    asyncio.run(once())


def command(url):
    assert httpclient.request("POST", url, seconds=20, headers={}, body=b"{}").ok


def webhook(url):
    notify(WebhookChannel(webhook=url))


def apprise(url):
    notify(AppriseChannel(apprise=url.replace("http", "json", 1)))


@pytest.fixture(params=[command, webhook, apprise])
def post(request):
    return request.param


def failure(post, url):
    with pytest.raises((NoReplyError, UndeliveredError)) as caught:
        post(url)
    said = str(caught.value)
    assert caught.value.needs_setup and getattr(caught.value, "never_sent", True), said
    assert len(said) <= 200 and not any(private in said for private in ("s3cr", "127.0.0.1", NAME))
    return said


@pytest.mark.parametrize(("variable", "path"), [("SSL_CERT_FILE", "file"), ("SSL_CERT_DIR", "hashed")])
def test_a_private_authority_is_trusted_once_it_is_named(post, authority, monkeypatch, variable, path):
    with Site(authority.right) as site:
        assert "add its authority to the system's store" in failure(post, site.url())
        monkeypatch.setenv(variable, str(getattr(authority, path)))
        post(site.url())
    assert len(site.requests) == 1


def test_a_stale_certificate_file_is_named_only_when_it_matters(post, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/gone.pem")
    with Site(authority.right) as site:
        assert "SSL_CERT_FILE names nothing readable" in failure(post, site.url())
        monkeypatch.setenv("SSL_CERT_DIR", str(authority.hashed))
        post(site.url())


def test_a_certificate_for_another_name_is_refused(post, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    with Site(authority.misnamed) as site:
        assert "is for another name" in failure(post, site.url())
    assert site.requests == []


def test_an_apprise_address_can_still_turn_verification_off(authority):
    with Site(authority.misnamed) as site, pytest.warns(match="Unverified"):
        apprise(f"{site.url()}?verify=no")


def test_a_brokers_certificate_is_explained_too(authority):
    with Site(authority.right) as site:
        assert "is not trusted" in failure(lambda url: notify(MqttChannel(mqtt=url)), f"mqtts://127.0.0.1:{site.port}")


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("scheme", ["", "http://", "https://", "socks5://"])
def test_a_request_goes_through_the_proxy(post, authority, monkeypatch, scheme, tls):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    with Site(tls and authority.right) as site, Proxy(LOGIN, scheme == "https://" and authority.right) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}{WRITTEN}@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", "fd00::/8,10.0.0.0/8")
        post(site.url(NAME))
    assert (proxy.hosts, len(site.requests)) == ([NAME], 1)


@pytest.mark.parametrize("target", ["http", "https"])
def test_a_proxy_with_an_untrusted_certificate_gets_no_login(post, authority, monkeypatch, target):
    with Proxy(LOGIN, authority.right) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"https://{WRITTEN}@127.0.0.1:{proxy.port}")
        assert "is not trusted" in failure(post, f"{target}://{NAME}:9/hook")
    assert proxy.hosts == []


@pytest.mark.parametrize("target", ["http", "https"])
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_wrong_login_and_a_dead_proxy_name_the_variable(post, monkeypatch, scheme, target):
    with Proxy(LOGIN) as proxy:
        monkeypatch.setenv(f"{target}_proxy", f"{scheme}://me:s3cr-old@127.0.0.1:{proxy.port}")
        said = failure(post, f"{target}://{NAME}/hook")
    assert f"the proxy in {target}_proxy" in said and "login" in said
    said = failure(post, f"{target}://{NAME}/hook")
    assert f"the proxy in {target}_proxy" in said and "NO_PROXY" in said


@pytest.mark.parametrize("value", ["socks4://me:s3cr@host", "http://me:s3cr/t@host", "me:1#s3cr@host", "http://[s3cr"])
def test_a_setting_that_cannot_be_used_gets_one_error(post, monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    assert failure(post, f"https://{NAME}/hook").startswith("HTTPS_PROXY is not a proxy's address")


@pytest.mark.parametrize(("refusal", "needs_setup"), [("403 Forbidden", True), ("503 Service Unavailable", False)])
def test_a_proxys_ban_is_told_from_a_server_that_is_down(monkeypatch, refusal, needs_setup):
    with Proxy(refusal=refusal) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")
        with pytest.raises(NoReplyError, match="the proxy in HTTPS_PROXY") as caught:
            command(f"https://{NAME}/")
    assert (caught.value.needs_setup, caught.value.never_sent) == (needs_setup, True)


def test_a_socks_proxy_that_never_answers_is_given_up_on(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{mute.getsockname()[1]}")
        with pytest.raises(NoReplyError, match="timed out, through the proxy in ALL_PROXY"):
            httpclient.request("GET", f"http://{NAME}/", seconds=0.1, headers={})


@pytest.mark.parametrize("env", BROKEN)
def test_loopback_is_direct_whatever_the_settings(post, monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with Site() as site:
        post(site.url())
    assert len(site.requests) == 1


def test_a_local_daemon_and_its_commands_work_under_broken_settings(live):
    daemon = live("tasks: {job: {owner: ops}}", env=BROKEN[0] | BROKEN[2] | {"NO_PROXY": "fd00::/8"})
    assert daemon.cli("run", "--task", "job", "--run", "r1", "--", "false").stderr == ""
    assert daemon.notice("run.failed")["run"] == "r1"
    assert "failed" in daemon.cli("status").stdout


def test_a_command_names_the_proxy_and_does_not_blame_the_daemon(cli, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{WRITTEN}@127.0.0.1:{free_port()}")
    said = cli("status", "--url", f"http://{NAME}").stderr
    assert "the proxy in HTTP_PROXY cannot be reached" in said and "serve" not in said and said.count("\n") == 1
    with Proxy(refusal="503 Service Unavailable") as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.port}")
        assert "It may be the proxy in HTTP_PROXY (HTTP 503)" in cli("status", "--url", f"http://{NAME}").stderr


def test_two_requests_at_a_time_keep_two_connections(authority, monkeypatch):
    async def rounds(url):
        http = Http()
        for _ in range(5):
            await asyncio.gather(*(http.request("GET", url, seconds=20) for _ in range(2)))
        await http.close()

    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    with Site(authority.right) as site:
        asyncio.run(rounds(site.url()))
    assert len(site.requests) == 10 and len(site.ports) <= 2


def test_a_client_that_is_never_used_loads_nothing():
    script = "import asyncio, sys, watchd.system.httpclient as it; asyncio.run(it.Http().close()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"httpx", "rich", "socksio"}.isdisjoint(loaded)
