import json
import socket

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.live import eventually, free_port

SECRET = "whsec_d2F0Y2hkLXRlc3RzLXNpZ25pbmcta2V5LTAxMjM0NQ=="
JOB = "\ntasks: {job: {owner: ops}}"


def test_a_notice_is_signed_and_retried_under_one_id_across_a_restart(live):
    daemon = live(f'owners: {{ops: [{{webhook: "HOOK/ops", secret: "{SECRET}"}}]}}{JOB}')
    daemon.hook.status = 500
    daemon.send("usage", cost_usd=0.42)
    daemon.send("end", status="error", reason="Größe überschritten")
    eventually(lambda: "1 being retried, 0 given up): HTTP 500" in daemon.cli("status").stdout)
    daemon.kill()
    daemon.hook.status = 200
    daemon.start()
    eventually(lambda: daemon.http.get("/v1/status").json()["undelivered"] == [])

    requests = daemon.hook.requests
    assert len(requests) > 1 and len({headers["webhook-id"] for _, headers, _ in requests}) == 1
    (notice,) = {json.dumps(Webhook(SECRET).verify(body, headers)) for _, headers, body in requests}
    what, facts, did, advice, link = json.loads(notice)["data"]["text"].splitlines()
    assert what == "It ended in error (Größe überschritten)."
    assert facts.startswith("Run: job, id r1, since ") and facts.endswith("Cost so far: $0.42.")
    assert did == "watchd has taken no action."
    assert advice.endswith("watchd explain r1") and link == f"{daemon.url}/runs/r1"
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(requests[0][2].replace(b"r1", b"r2"), requests[0][1])


def test_dead_channels_delay_no_other_and_one_arrives_through_apprise(live):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        dead = [
            f'{{webhook: "http://127.0.0.1:{hung.getsockname()[1]}/"}}',
            f'{{mqtt: "mqtt://127.0.0.1:{free_port()}"}}',
        ]
        daemon = live("")
        channels = ", ".join([*dead, f'{{apprise: "json://127.0.0.1:{daemon.hook.server_port}/apprise"}}'])
        daemon.stop()
        daemon.configure(f"owners: {{ops: [{channels}]}}{JOB}")
        daemon.start()
        for run in ("r1", "r2", "r3"):
            daemon.send("end", run=run, status="error")
        eventually(lambda: len(daemon.hook.requests) == 3)
        failing = eventually(lambda: daemon.http.get("/v1/status").json()["undelivered"])
        assert [each["channel"] for each in failing] == [1]  # the hung one is still on its first try
    message = json.loads(daemon.hook.requests[0][2])
    assert (message["title"], message["message"].splitlines()[0]) == ("job failed", "It ended in error.")
