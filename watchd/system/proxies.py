"""Which proxy a request goes through, by the usual environment variables. Loopback never goes through one."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

# A SOCKS proxy looks names up itself: behind one, this host often cannot.
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5h", "socks5": "socks5h", "socks5h": "socks5h"}


class ProxySettingError(Exception):
    """The message names the variable and never its value, which may hold a password."""


@dataclass(frozen=True)
class Proxy:
    variable: str
    url: str = field(repr=False)

    def __str__(self) -> str:
        return f"the proxy in {self.variable}"


def proxy_for(url: str) -> Proxy | None:
    """Only the variable that this request would use has to be right."""
    target = urlsplit(url)
    host, port = (target.hostname or "").rstrip("."), target.port or (443 if target.scheme == "https" else 80)
    exceptions = _setting("no_proxy")[1].lower().replace(",", " ").split()
    if _is_loopback(host) or any(_covers(each, target.scheme, host, port) for each in exceptions):
        return None
    settings = map(_setting, (f"{target.scheme}_proxy", "all_proxy"))
    return next((_parse(variable, value) for variable, value in settings if value), None)


def _setting(name: str) -> tuple[str, str]:
    variable = name if name in os.environ else name.upper()
    return variable, os.environ.get(variable, "").strip()


def _parse(variable: str, value: str) -> Proxy:
    with suppress(ValueError):
        parts = urlsplit(value if "://" in value else f"http://{value}")
        # What follows the host is most likely the rest of a password that holds `/`, `?` or `#`.
        whole = parts.hostname and parts.port != 0 and not (parts.path.strip("/") or parts.query or parts.fragment)
        login, _, address = parts.netloc.rpartition("@")
        if whole and parts.scheme in _SCHEMES and address.isprintable() and " " not in address:
            login = ":".join(quote(unquote(each), safe="") for each in login.partition(":")[::2]) + "@" if login else ""
            return Proxy(variable, f"{_SCHEMES[parts.scheme]}://{login}{address}")
    raise ProxySettingError(
        f"{variable} is not a proxy's address: write it like http://host:3128 or socks5://host:1080, "
        "and percent-encode any password"
    )


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback or address.is_unspecified if address else host.rpartition(".")[2] == "localhost"


def _covers(entry: str, scheme: str, host: str, port: int) -> bool:
    """NO_PROXY has no standard and many programs read it, so an entry that makes no sense here matches nothing."""
    only_scheme, _, name = entry.rstrip("/").rpartition("://")
    only_port = ""
    if name.count(":") == 1 or "]:" in name:
        name, _, only_port = name.rpartition(":")
    if only_scheme not in ("", "all", scheme) or only_port not in ("", str(port)):
        return False
    name = name.replace("[", "").replace("]", "")
    if address := _address(host):
        with suppress(ValueError):
            return address in ip_network(name, strict=False)
        return fnmatchcase(host, name)
    domain = name.removeprefix("*.").strip(".")
    return fnmatchcase(host, domain) or fnmatchcase(host, f"*.{domain}")
