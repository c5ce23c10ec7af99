import pytest

from watchd.system.proxies import proxy_for


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost:1 a.localhost LOCALHOST. 127.0.0.2 [::1]:7 0.0.0.0 [::ffff:127.0.0.1]", "localhost.test"),
        ("corp.test", "corp.test a.b.corp.test CORP.test.", "mycorp.test corp.test.example"),
        (".corp.test, *.LAB.test", "corp.test a.corp.test a.lab.test", "mycorp.test mylab.test"),
        ("a.test:8443 b.test:443", "a.test:8443 b.test", "a.test b.test:8443"),
        ("10.0.0.0/8,192.168.1.7,172.16.*", "10.1.2.3 192.168.1.7:1 172.16.0.1", "11.0.0.1 192.168.1.70 10.test"),
        ("fd00::/8,2001:db8::1,[2001:db8::2]:8443", "[fd12::1] [2001:db8:0::1] [2001:db8::2]:8443", "[2001:db8::2]"),
        ("https://a.test/,http://b.test", "a.test", "b.test"),
        ("a.test,*", "b.test 192.0.2.1 [2001:db8::1]", ""),
        (",.,[,a:b:c,://,10.0.0.0/99,<local>,0.1", "", "a.test 10.0.0.1"),
    ],
)
@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
def test_which_hosts_are_direct(monkeypatch, variable, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv(variable, no_proxy)
    hosts = [*direct.split(), *proxied.split()]
    assert [host for host in hosts if proxy_for(f"https://{host}/")] == proxied.split()


@pytest.mark.parametrize(
    ("env", "variable"),
    [
        ({"HTTP_PROXY": "a"}, None),
        ({"HTTP_PROXY": "http://[", "ALL_PROXY": "a"}, "ALL_PROXY"),
        ({"HTTPS_PROXY": "a", "all_proxy": "socks4://a"}, "HTTPS_PROXY"),
        ({"HTTPS_PROXY": "a", "https_proxy": "b"}, "https_proxy"),
        ({"HTTPS_PROXY": "a", "https_proxy": ""}, None),
    ],
)
def test_which_variable_counts(monkeypatch, env, variable):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert getattr(proxy_for("https://a.test/"), "variable", None) == variable
