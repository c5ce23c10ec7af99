"""A private certificate authority, a server that it vouches for, and a proxy, all on loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

NAME = "hooks.corp.test"  # only the proxy knows where that is


class Authority:
    def __init__(self, folder):
        self.folder, self.file, self.hashed = folder, folder / "ca.pem", folder / "hashed"
        self._make("ca", "-addext", "keyUsage=keyCertSign")
        self.hashed.mkdir()
        (self.hashed / "ca.pem").write_bytes(self.file.read_bytes())
        subprocess.run(["openssl", "rehash", self.hashed], check=True)
        self.right = self._context("right", f"DNS:{NAME},IP:127.0.0.1")
        self.misnamed = self._context("misnamed", "DNS:other.test")

    def _make(self, name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def _context(self, name, names):
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        self._make(name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        return context


class _Serving:
    daemon_threads = True

    def start(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Site(_Serving, ThreadingHTTPServer):
    """Answers 200, and keeps each request's headers and the port that it came from."""

    def __init__(self, tls=None):
        self.scheme, self.requests, self.ports = "https" if tls else "http", [], set()
        self.start(_SiteHandler, tls)

    def url(self, host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.port}/hook"


class _SiteHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self.headers)
        self.server.ports.add(self.client_address[1])
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Proxy(_Serving, socketserver.ThreadingTCPServer):
    """Speaks HTTP and SOCKS5, keeps the hosts that it was asked for, and takes each of them to be loopback."""

    def __init__(self, login=None, tls=None, refusal=None):
        self.login, self.refusal, self.hosts = login, refusal, []
        self.start(_ProxyHandler, tls)


class _ProxyHandler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            first = self.rfile.read(1)
            if target := self._socks() if first == b"\5" else self._http(first):
                host, port, sent = target
                self.server.hosts.append(host)
                with socket.create_connection(("127.0.0.1", port)) as server:
                    server.sendall(sent)
                    self._relay({self.connection: server, server: self.connection})

    def _relay(self, other):
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(data)

    def _http(self, first):
        method, target, _ = (first + self.rfile.readline()).decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        login, refusal = self.server.login, self.server.refusal
        if login and base64.b64encode(login.encode()) not in headers:
            refusal = "407 Proxy Authentication Required"
        if refusal:
            self.wfile.write(f"HTTP/1.1 {refusal}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".encode())
            self.rfile.read(65536)  # closing on an unread body would reset the connection
            return None
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            host, _, port = target.rpartition(":")
            return host, int(port), b""
        url = urlsplit(target)
        return url.hostname, url.port, f"{method} {url.path} HTTP/1.1\r\n".encode() + headers + b"\r\n"

    def _socks(self):
        read, write = self.rfile.read, self.wfile.write
        methods = read(read(1)[0])
        write(b"\5\2" if self.server.login else b"\5\0")
        if self.server.login:
            right = 2 in methods and read(1) and b":".join(read(read(1)[0]) for _ in "up").decode() == self.server.login
            write(b"\1\0" if right else b"\1\1")
            if not right:
                return None
        assert read(4)[3] == 3, "the name is for the proxy to look up"
        host, port = read(read(1)[0]).decode(), int.from_bytes(read(2))
        write(b"\5\0\0\1" + bytes(6))
        return host, port, b""
