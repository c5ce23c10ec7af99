import asyncio
import json
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import aiomqtt
import pytest

from tests.integration.mosquitto import Mosquitto
from tests.live import eventually
from watchd.system.mqttclient import connect

JOB = """
tasks:
  job: {owner: ops, mode: recover, workdir: ., outcome: [{file: out.md}], recovery: {false_success: {nudge: Not done}}}
"""


def publish(url, events, **options):
    async def send():
        async with connect(url, **options) as client:
            for event in events:
                await client.publish("watchd/events", event if isinstance(event, str) else json.dumps(event), qos=1)

    asyncio.run(send())


def until_subscribed(daemon, url, **options):
    eventually(lambda: publish(url, [{"run": "ping", "kind": "heartbeat"}], **options) or daemon.view("ping")["state"])


def calls(first, last):
    return [{"run": "r1", "kind": "usage", "id": number} for number in range(first, last)]


def counted(daemon):
    return daemon.view().get("totals", {}).get("model_calls")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        broker.url = f"mqtt://127.0.0.1:{broker.port}"
        yield broker


@pytest.fixture
def daemon(live, broker):
    daemon = live(f'sources: {{native: {{mqtt: "{broker.url}"}}}}{JOB}')
    until_subscribed(daemon, broker.url)
    return daemon


def test_a_broker_restart_in_mid_stream_and_bad_messages_lose_nothing(broker, daemon):
    publish(broker.url, [*calls(0, 1000), "not json", f"{{\n{json.dumps(calls(1000, 1001)[0])}"])
    daemon.process.send_signal(signal.SIGSTOP)  # or it may keep up
    publish(broker.url, calls(1001, 2000))
    broker.stop()
    daemon.process.send_signal(signal.SIGCONT)
    assert daemon.until("uncertain")["reasons"] == ["source_unreadable"]
    assert counted(daemon) < 2000, "the restart must fall in mid-stream"
    broker.start()
    publish(broker.url, calls(2000, 2100))
    eventually(lambda: counted(daemon) == 2100, 90)
    daemon.until("starting")
    assert daemon.hook.types() == ["source.unreadable"]


def test_a_message_is_acknowledged_only_after_it_is_committed(broker, daemon):
    with closing(sqlite3.connect(daemon.folder / "watchd.db", timeout=30)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        publish(broker.url, calls(0, 10))
        eventually(lambda: daemon.http.get("/readyz").status_code == 503)
        daemon.kill()
    daemon.start()
    eventually(lambda: counted(daemon) == 10)


def test_a_nudge_goes_back_on_the_runs_topic(broker, daemon):
    async def claim():
        async with asyncio.timeout(30), aiomqtt.Client("127.0.0.1", broker.port) as client:
            await client.subscribe("watchd/nudges/a%2Fb", qos=1)
            await client.publish(
                "watchd/events/robot", json.dumps({"run": "a/b", "kind": "claim", "task": "job"}), qos=1
            )
            return json.loads((await anext(client.messages)).payload)

    assert asyncio.run(claim()) == {"run": "a/b", "text": "Not done"}


def test_tls_and_credentials(live, tmp_path):
    key, certificate, passwords = tmp_path / "key.pem", tmp_path / "certificate.pem", tmp_path / "passwords"
    names = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", "-keyout", key, "-out", certificate, *names], check=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "watchd", "p@ssword"], check=True)
    with Mosquitto(tmp_path, f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}") as broker:
        url = f"mqtts://watchd:p%40ssword@127.0.0.1:{broker.port}"
        daemon = live(f'sources: {{native: {{mqtt: "{url}", mqtt_ca_file: certificate.pem}}}}')
        until_subscribed(daemon, url, ca_file=certificate)
        daemon.stop()
        daemon.configure(f'sources: {{native: {{mqtt: "{url}"}}}}')
        daemon.start()
        errors = eventually(lambda: daemon.http.get("/v1/status").json()["source_errors"])
    assert "CERTIFICATE_VERIFY_FAILED" in errors["native"]


def test_a_socket_that_closes_before_a_write_leaves_no_traceback(caplog):
    async def close_too_early():
        connect("mqtt://127.0.0.1")
        loop, closed = asyncio.get_running_loop(), socket.socket()
        loop.call_soon(loop.add_writer, closed.fileno(), print)  # as aiomqtt does
        loop.call_soon(int, "any other fault is still logged")
        closed.close()
        await asyncio.sleep(0)

    asyncio.run(close_too_early())
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]
