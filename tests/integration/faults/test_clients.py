"""More slow clients than the daemon may have open files."""

import socket
import time
from contextlib import ExitStack, suppress

import psutil

from tests.integration.faults.daemon import JOB, WINDOW_S, Agent
from tests.live import eventually

FILES = 256
HEAD = b"POST /v1/events HTTP/1.1\r\nhost: 127.0.0.1\r\n"
# What each sends at first, and then again and again.
CLIENTS = [
    (b"", b""),
    (HEAD + b"x-slow: ", b"a"),
    (HEAD + b"content-length: 100000\r\n\r\n", b" "),
    (b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n" + HEAD, b""),
    (b"GET /v1/runs HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n" * 3, b""),  # and never reads
]


def connect(daemon, stack, data):
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.settimeout(30)
    client.connect(("127.0.0.1", daemon.port))
    client.sendall(data)
    return client


def test_intake_and_probes_carry_on_among_slow_clients(make):
    checked = "  checked: {owner: ops, outcome: [{command: [sleep, '1']}]}\n"
    daemon = make(JOB + checked, files=FILES).start()
    process = psutil.Process(daemon.process.pid)
    with Agent(daemon) as agent, ExitStack() as stack:
        slow, most = [], 0
        for _ in range(WINDOW_S + 1):
            slow += [(connect(daemon, stack, first), more) for first, more in CLIENTS * 30]
            for client, more in slow:
                with suppress(ConnectionError):
                    client.sendall(more)
            most = max(most, process.num_fds())
            time.sleep(1)
        assert len(slow) > 2 * FILES and most < FILES
        daemon.send("claim", task="checked")
        daemon.until("complete")
        assert daemon.saw_no_trouble() and agent.acknowledged > 5 * agent.refused
        assert daemon.log.read_text().count("too_many_connections") == 1
        assert daemon.stop() == 0


def test_a_stalled_upload_holds_up_only_large_ones_and_only_until_its_limit(make):
    daemon = make(constants={"watchd.web.intake.UPLOAD_S": 5}).start()
    large = [{"run": "r1", "kind": "tool", "name": "read", "result": "x" * 100_000}]
    with ExitStack() as stack:
        stalled = connect(daemon, stack, HEAD + b"content-length: 30000000\r\n\r\n" + b" " * 20_000_000)
        eventually(lambda: daemon.http.post("/v1/events", json=large).status_code == 503)
        daemon.send("heartbeat")
        assert stalled.recv(12) == b"HTTP/1.1 408"
        assert daemon.http.post("/v1/events", json=large).is_success
