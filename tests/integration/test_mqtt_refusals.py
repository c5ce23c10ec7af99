"""A real Mosquitto that refuses things, and one that is made to look like a broker without MQTT 5."""

import asyncio
import contextlib
import json
import select
import socket
import socketserver
import threading
from pathlib import Path

import aiomqtt
import pytest

from tests.channels.stand_ins import deliver, failure
from tests.integration.mosquitto import Mosquitto
from tests.integration.test_mqtt_events import JOB, calls, counted, publish, until_subscribed
from tests.live import eventually
from watchd.config.channels import MqttChannel


@contextlib.contextmanager
def broker_with(folder, *rights):
    (folder / "acl").write_text("".join(f"topic {each}\n" for each in rights))
    with Mosquitto(folder, f"allow_anonymous true\nacl_file {folder}/acl") as broker:
        yield f"mqtt://127.0.0.1:{broker.port}"


class WithoutVersion5(socketserver.ThreadingTCPServer):
    """Passes MQTT 3.1.1 on to a broker. To MQTT 5 it sends `refusal`, and closes the connection."""

    daemon_threads = True

    def __init__(self, broker, refusal=b"\x20\x02\x00\x01"):
        super().__init__(("127.0.0.1", 0), None)
        self.broker, self.refusal, self.url = broker, refusal, f"mqtt://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, client, _):
        if b"MQTT\x05" in (data := client.recv(4096)):
            client.sendall(self.refusal)
            return
        with socket.create_connection(("127.0.0.1", self.broker.port)) as broker, contextlib.suppress(OSError):
            source = client
            while data:
                (broker if source is client else client).sendall(data)
                source = select.select([client, broker], [], [])[0][0]
                data = source.recv(4096)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def source_check(cli, tmp_path, url):
    (tmp_path / "watchd.yaml").write_text(f'version: 1\nsources: {{native: {{mqtt: "{url}"}}}}')
    (trial, *_) = json.loads(cli("check", "--live", "--json", "-c", "watchd.yaml").stdout)["trials"]
    return trial["ok"], trial["found"]


def test_a_refused_notice_is_a_failure_that_names_the_fix(tmp_path):
    with broker_with(tmp_path, "write allowed") as url:
        deliver(MqttChannel(mqtt=url, topic="allowed"))
        error = failure(MqttChannel(mqtt=url, topic="denied"))
    assert str(error) == "the broker refused the message (not authorized): let the channel's login publish to its topic"
    assert error.needs_setup and not error.final


def test_a_refused_nudge_and_notice_show_as_failed(live, tmp_path):
    with broker_with(tmp_path, "readwrite watchd/events/#") as url:
        daemon = live(f'owners: {{ops: [{{mqtt: "{url}"}}]}}\nsources: {{native: {{mqtt: "{url}"}}}}{JOB}')
        until_subscribed(daemon, url)
        publish(url, [{"run": "r1", "kind": "claim", "task": "job"}])
        eventually(lambda: "MQTT: the broker refused the message" in json.dumps(daemon.view()["incidents"]))
        eventually(lambda: "the broker refused the message" in daemon.cli("status").stdout)
        assert "FAIL owner ops, channel 1: the broker refused" in daemon.cli("check", "--live").stdout


def test_a_refused_subscription_is_reported_by_the_check_and_by_the_source(live, cli, tmp_path):
    plugin = next(Path("/usr").glob("lib*/**/mosquitto_dynamic_security.so"))
    (tmp_path / "rights.json").write_text('{"defaultACLAccess": {"subscribe": false}}')
    settings = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {tmp_path}/rights.json"
    with Mosquitto(tmp_path, settings) as broker:
        url, refused = f"mqtt://127.0.0.1:{broker.port}", "MQTT: the broker refused the subscription (not authorized)"
        assert source_check(cli, tmp_path, url) == (False, f"{refused}. Let watchd's login read watchd/events/#")
        daemon = live(f'sources: {{native: {{mqtt: "{url}"}}}}')
        assert eventually(lambda: daemon.http.get("/v1/status").json()["source_errors"]) == {"native": refused}


@pytest.mark.parametrize(("right", "ok"), [("write", False), ("read", True), ("readwrite", True)])
def test_the_check_finds_a_login_that_may_only_write(cli, tmp_path, right, ok):
    with broker_with(tmp_path, f"{right} watchd/events/#") as url:
        assert source_check(cli, tmp_path, url)[0] == ok


@pytest.mark.parametrize(
    "refusal", [b"\x20\x02\x00\x01", b"\x20\x02\x00\x02", b""], ids=["version", "identifier", "none"]
)
def test_a_broker_without_version_5_still_gets_notices(tmp_path, refusal):
    async def receive(broker, old):
        async with asyncio.timeout(10), aiomqtt.Client("127.0.0.1", broker.port) as client:
            await client.subscribe("watchd/notices", qos=1)
            await asyncio.to_thread(deliver, MqttChannel(mqtt=old.url))
            return json.loads((await anext(client.messages)).payload)

    with Mosquitto(tmp_path) as broker, WithoutVersion5(broker, refusal) as old:
        assert asyncio.run(receive(broker, old))["type"] == "run.failed"


def test_a_session_that_was_kept_under_3_1_1_goes_on_under_5_and_back(live, tmp_path):
    with Mosquitto(tmp_path) as broker, WithoutVersion5(broker) as old:
        new = f"mqtt://127.0.0.1:{broker.port}"
        daemon = live(f'sources: {{native: {{mqtt: "{old.url}"}}}}')
        until_subscribed(daemon, new)
        for count, url in ((10, new), (20, new), (30, old.url)):
            daemon.stop()
            publish(new, calls(count - 10, count))
            daemon.configure(f'sources: {{native: {{mqtt: "{url}"}}}}')
            daemon.start()
            eventually(lambda count=count: counted(daemon) == count)
