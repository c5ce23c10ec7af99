"""A viewer reads all that an operator reads, less what would let it act, and changes nothing."""

import re
import signal
from collections import Counter

import grpc
import httpx
import pytest
from starlette.routing import Mount

from tests.live import Live, eventually, free_port
from tests.otel.test_receiver import SERVICES, export
from watchd.config.document import ConfigError
from watchd.config.host import load_worker_config
from watchd.config.load import load_config
from watchd.daemon.service import Daemon
from watchd.privacy.redactor import local_operator_token
from watchd.store.database import read_key
from watchd.web.app import build_app

VIEWER, OPERATOR = "token-to-look", "token-to-decide"
AUTH = f"ingest_token: token-to-send, workers: {{ci: token-to-work}}, operators: {{oncall: {OPERATOR}}}"
TASKS = "tasks: {job: {owner: ops, mode: recover, workdir: FOLDER/shop, recovery: {failed: {command: [wipe]}}}}"
# All else must refuse a viewer. A new route belongs here only if it changes nothing.
READS = {
    *("/", "/runs", "/runs/{run:path}", "/tasks/{task:path}", "/report"),
    *("/healthz", "/readyz", "/metrics", "/metrics/tasks"),
    *("/v1/status", "/v1/runs", "/v1/runs/{run:path}", "/v1/incidents", "/v1/approvals", "/v1/report"),
}
FORMS = (
    "approve",
    "deny",
    "pause",
    "unpause",
    "silence",
    "unsilence",
    "close",
    "reopen",
    "ack",
    "one-of-a-later-release",
)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """With an approval to decide and a silence to end."""
    address = f"127.0.0.1:{free_port()}"
    config = f"auth: {{{AUTH}, viewers: {{oncall: {VIEWER}}}}}\nsources: {{otel: {{grpc: '{address}'}}}}\n{TASKS}"
    live = Live(tmp_path_factory.mktemp("viewers"), config, token=OPERATOR)
    (live.folder / "shop").mkdir()
    try:
        live.start().grpc = address
        live.send("end", status="error")
        live.approval = live.notice("approval.requested")["approval"]
        live.send("start", "r2")
        live.silence = live.http.post("/v1/silences", json={"run": "r2", "duration": "1h", "reason": "known"}).json()
        yield live
    finally:
        live.close_and_check_log(VIEWER)


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    (config := tmp_path_factory.mktemp("routes") / "watchd.yaml").write_text("version: 1")
    table = build_app(Daemon(load_config(config))).routes
    assert [route.path for route in table if isinstance(route, Mount)] == ["/static"]  # which has only files
    return [(method, route.path) for route in table if not isinstance(route, Mount) for method in route.methods]


@pytest.fixture
def sign_in():
    """Gives a client with a session's cookie, and no other credential."""
    clients = []

    def make(daemon, token):
        clients.append(httpx.Client(base_url=daemon.url, trust_env=False, timeout=70))
        assert clients[-1].post("/signin", data={"token": token}).status_code == 303
        return clients[-1]

    yield make
    for each in clients:
        each.close()


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def form_token(client):
    return re.search(r'name="form_token" value="(\w+)"', client.get("/").text)[1]


def addresses(daemon, path):
    name = daemon.silence["id"] if "silences" in path else daemon.approval["id"]
    path = path.replace("{run:path}", "r1").replace("{task:path}", "job").replace("{id}", name)
    return [path.replace("{action}", action) for action in FORMS] if "{action}" in path else [path]


def state_of(daemon):
    status = daemon.http.get("/v1/status").json()
    runs = [run["run"] for run in daemon.http.get("/v1/runs").json()["runs"]]
    return runs, daemon.trail(), [status[key] for key in ("approvals", "paused", "silences", "events", "workers")]


def test_every_route_either_only_reads_or_refuses_a_viewer(daemon, routes, sign_in):
    viewer, before, answers = sign_in(daemon, VIEWER), state_of(daemon), Counter()
    form = {"form_token": form_token(viewer), "token": VIEWER, "id": daemon.approval["id"], "decision": "approve"}
    for method, path in routes:
        for address in addresses(daemon, path):
            reads = method in ("GET", "HEAD") and path in READS
            query = {} if reads else {"token": VIEWER, "run": "r1"}
            reply = viewer.request(method, address, params=query, data=None if reads else form, headers=bearer(VIEWER))
            assert reply.status_code == (200 if reads else 303 if path == "/signin" else 403), (method, address)
            if reply.status_code == 403 and method != "HEAD":
                assert "can only read" in reply.text, (method, address)
            answers[reply.status_code] += 1
    assert answers[200] > 15 and answers[403] > 25
    assert state_of(daemon) == before


@pytest.mark.parametrize("kind", SERVICES)
def test_grpc_takes_nothing_from_a_viewer(daemon, kind):
    assert export(daemon.grpc, b"", kind, token="token-to-send") == b""
    assert export(daemon.grpc, b"", kind, token=VIEWER) == grpc.StatusCode.UNAUTHENTICATED


def test_a_viewer_reads_no_token_and_no_directory(daemon, routes, sign_in):
    def read_by(token):
        client, paths = sign_in(daemon, token), [path for method, path in routes if method == "GET" and path in READS]
        found = [*(address for path in paths for address in addresses(daemon, path)), "/v1/runs/r1?traces=true"]
        return [client.get(address, headers=bearer(token)).raise_for_status().text for address in found]

    directory, seen = str(daemon.folder / "shop"), "".join(read_by(VIEWER))
    local = local_operator_token(read_key(f"sqlite:///{daemon.folder}/watchd.db"))
    assert sum(directory in text for text in read_by(OPERATOR)) == 5
    assert daemon.approval["id"] in seen
    assert [each for each in (directory, daemon.approval["token"], local, "token-to-") if each in seen] == []


@pytest.mark.parametrize("path", ["/", "/runs/r1", "/runs/r2"])
def test_a_page_offers_a_viewer_only_to_sign_out(daemon, sign_in, path):
    def forms(token):
        return re.findall(r'method="post" action="([^"]*)"', sign_in(daemon, token).get(path).text)

    assert forms(VIEWER) == ["/do/signout"] and len(forms(OPERATOR)) > 3


def test_a_viewer_signs_out(daemon, sign_in):
    viewer = sign_in(daemon, VIEWER)
    viewer.post("/do/signout", data={"form_token": form_token(viewer)})
    assert viewer.get("/").status_code == 401


def test_the_reading_commands_take_the_one_token_that_a_shared_config_gives(daemon, cli, tmp_path):
    auth = 'auth: {operators: {oncall: "${ONCALL}"}, viewers: {finance: "${FINANCE}"}}'
    (tmp_path / "watchd.yaml").write_text(f"version: 1\nlisten: 127.0.0.1:{daemon.port}\n{auth}")
    for command in (["status"], ["explain", "r1"]):
        result = cli(*command, env={"FINANCE": VIEWER})
        assert result.exit_code == 0 and "failed" in result.stdout
    for command in (["pause"], ["approve", daemon.approval["id"]], ["emit", "claim", "--run", "r1"]):
        assert "a viewer's token can only read" in cli(*command, "--token", VIEWER).stderr


def test_a_reload_ends_the_rights_that_it_takes_away(live, sign_in):
    daemon = live(f"auth: {{operators: {{a: {OPERATOR}, b: token-to-keep}}, viewers: {{c: {VIEWER}}}}}")
    demoted, removed = sign_in(daemon, OPERATOR), sign_in(daemon, VIEWER)
    form = {"form_token": form_token(demoted)}
    assert demoted.post("/do/unpause", data=form).status_code == 303
    daemon.configure(f"auth: {{operators: {{b: token-to-keep}}, viewers: {{a: {OPERATOR}}}}}")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: removed.get("/").status_code == 401)
    assert daemon.http.get("/v1/status", headers=bearer(VIEWER)).status_code == 401
    assert (demoted.get("/").status_code, demoted.post("/do/pause", data=form).status_code) == (200, 403)
    assert daemon.http.post("/v1/pause", headers=bearer(OPERATOR)).status_code == 403


def test_a_viewer_is_not_told_why_a_reload_failed_as_that_may_quote_a_token(live, sign_in):
    daemon = live(f"auth: {{operators: {{a: {OPERATOR}}}, viewers: {{c: {VIEWER}}}}}", token=OPERATOR)
    daemon.configure("auth: {operators: {b:token-to-come}}")
    daemon.process.send_signal(signal.SIGHUP)
    assert "token-to-come" in eventually(lambda: daemon.http.get("/v1/status").json()["reload_error"])
    for reply in (sign_in(daemon, VIEWER).get("/"), daemon.http.get("/v1/status", headers=bearer(VIEWER))):
        assert "an operator can see why" in reply.text and "token-to-come" not in reply.text


def test_a_viewers_token_is_a_secret_and_its_own(tmp_path):
    (path := tmp_path / "watchd.yaml").write_text(f"version: 1\nauth: {{viewers: {{finance: {VIEWER}}}}}")
    assert load_config(path).secrets[VIEWER] == "[secret]"
    path.write_text(f"version: 1\nauth: {{viewers: {{finance: {VIEWER}}}, operators: {{oncall: {VIEWER}}}}}")
    with pytest.raises(ConfigError, match="two tokens are the same"):
        load_config(path)


def test_a_worker_that_shares_the_config_needs_no_viewers_token(tmp_path):
    (path := tmp_path / "watchd.yaml").write_text('version: 1\nauth: {ingest_token: abcdef, viewers: {a: "${UNSET}"}}')
    assert load_worker_config(path).settings.auth.viewers == {}
