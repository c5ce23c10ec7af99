"""Forms, sessions and an approval's link, over HTTP and so without any script."""

import hmac
import re
import time
from html import unescape

import httpx
import pytest

from tests.live import eventually
from watchd.store.database import read_key
from watchd.web.addresses import with_answer

TASKS = """
tasks:
  job: {owner: ops, mode: recover, workdir: FOLDER/shop, recovery: {failed: {command: [sleep, "60"]}}}
  idle: {owner: ops}
"""
AUTH = "auth: {operators: {ann: token-of-ann, bob: token-of-bob}, viewers: {cat: token-of-cat}}"


@pytest.fixture
def client():
    made = []

    def make(daemon, name=None):
        made.append(httpx.Client(base_url=daemon.url, trust_env=False, timeout=70, follow_redirects=True))
        if name:
            made[-1].post("/signin", data={"token": f"token-of-{name}"}).raise_for_status()
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def daemon(live, tmp_path):
    (tmp_path / "shop").mkdir()
    return live(AUTH + TASKS, token="token-of-ann")


def form_of(client, path, action):
    """The hidden fields of the page's first form with that action."""
    form = re.search(rf'action="{action}">.*?</form>', client.get(path).text, re.DOTALL)[0]
    return {name: unescape(value) for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)}


def ask(daemon, run="r1"):
    daemon.send("end", run, status="error")
    requests = lambda: [it["data"] for it in daemon.hook.notices("approval.requested") if it["data"]["run"] == run]  # noqa: E731
    return eventually(requests)[0]["approval"]


@pytest.mark.parametrize(
    "address", ["", "//other.example", "/\\other.example", "/\t/other.example", "https://other.example/"]
)
def test_a_form_never_leads_to_another_site(address):
    assert with_answer(address, None) == "/"


def test_a_form_leads_back_to_any_page_of_ours_with_only_its_own_answer():
    assert with_answer("/tasks/?id=a%2Fb&done=already_paused", None) == "/tasks/?id=a%2Fb"
    assert with_answer("/runs?done=old&q=x", "new") == "/runs?q=x&done=new"


def test_each_form_sent_twice_makes_one_change_with_no_error_and_the_log_names_who(daemon, client):
    ann, bob = client(daemon, "ann"), client(daemon, "bob")
    ask(daemon)
    daemon.send("start", "r2")
    for visitor, path, action, more, answer in [
        (ann, "/controls", "pause", {"reason": "<b>deploy</b>"}, "already paused"),
        (bob, "/runs/r1", "ack", {}, "bob has it"),
        (bob, "/runs/r1", "approve", {}, "The action is held, because recovery is paused"),
        (ann, "/controls", "silence", {"what": "task:idle", "duration": "1h", "reason": "{x}"}, "already silenced"),
        (bob, "/controls", "unsilence", {}, "already ended"),
        (bob, "/runs/r2", "close", {}, "already closed"),
        (ann, "/runs/r2", "reopen", {}, "already open"),
        (bob, "/", "unpause", {}, "was not paused"),
    ]:
        form = form_of(visitor, path, f"/do/{action}") | more
        first, second = (visitor.post(f"/do/{action}", data=form) for _ in "12")
        assert [reply.status_code for reply in (*first.history, first, *second.history, second)] == [303, 200] * 2
        assert answer in second.text and 'role="alert">' not in second.text.partition("<h1")[2], action
    lines = re.findall(r"<b>(\w+)</b>: (\w+)", text := ann.get("/controls").text)[::-1]
    assert [" ".join(line) for line in lines] == [
        *("ann Paused", "bob Acknowledged", "bob Approved", "ann Silenced"),
        *("bob Ended", "bob Closed", "ann Reopened", "bob Unpaused"),
    ]
    assert "&lt;b&gt;deploy" in text and len(re.findall('id="change-', ann.get("/controls?run=r2").text)) == 2


def test_bad_forms_get_a_clear_error_and_their_address_still_opens(daemon, client):
    ann = client(daemon, "ann")
    form = form_of(ann, "/controls", "/do/silence") | {"what": "task:idle", "duration": "1h", "reason": "r"}
    for change, status, words in [
        ({"reason": " "}, 400, "needs a reason"),
        ({"duration": "soon"}, 400, "duration"),
        ({"what": "task:none"}, 404, "no task"),
        ({"what": "run:none"}, 404, "no run"),
        ({"seen": "x"}, 400, "reload the page"),
    ]:
        reply = ann.post("/do/silence", data=form | change)
        assert (reply.status_code, words in reply.text) == (status, True), change
    assert ann.get("/do/silence").url.path == "/" and daemon.http.get("/v1/status").json()["silences"] == []


def test_a_long_log_has_pages(daemon, client):
    for number in range(51):
        daemon.http.post("/v1/pause", json={"reason": f"number {number}."})
    ann = client(daemon, "ann")
    older = ann.get(unescape(re.search(r'href="([^"]*)">Older changes', ann.get("/controls").text)[1])).text
    assert re.findall(r"Paused recovery: number (\d+)", older) == ["0"]


def test_signing_out_ends_that_session_for_good_and_no_other(daemon, client):
    phone, laptop, copy = client(daemon, "ann"), client(daemon, "ann"), client(daemon)
    daemon.send("start")
    copy.cookies, close = httpx.Cookies(phone.cookies), form_of(phone, "/runs/r1", "/do/close")
    assert [phone.post("/do/signout", data=close).status_code for _ in "12"] == [401, 401]
    daemon.kill()
    daemon.start()
    assert [copy.get("/").status_code, copy.post("/do/close", data=close).status_code] == [401, 401]
    assert (laptop.get("/").status_code, daemon.view()["closed"]) == (200, False)


def test_a_cookie_and_a_form_of_the_first_release_still_work(daemon, client):
    def sign(text):
        return hmac.new(read_key(f"sqlite:///{daemon.folder}/watchd.db"), text.encode(), "sha256").hexdigest()

    expires, old = int(time.time() + 60), client(daemon)
    old.cookies[f"watchd-{sign('cookie')[:6]}"] = cookie = f"{expires}.{sign(f'session {expires} token-of-bob')}"
    daemon.send("start")
    old.post("/do/close", data={"form_token": sign(f"form {cookie}"), "id": "r1", "back": "/runs/r1"})
    assert daemon.view()["closed_by"] == "bob"


def test_the_cookie_is_secure_unless_the_browser_came_over_plain_http(live):
    def is_secure(daemon, **headers):
        return (
            "Secure"
            in daemon.http.post("/signin", data={"token": "token-of-ann"}, headers=headers).headers["set-cookie"]
        )

    plain = live(AUTH)
    assert not is_secure(plain)
    assert is_secure(plain, origin="https://watchd.example") and is_secure(plain, **{"x-forwarded-proto": "https"})
    plain.stop()
    public = live(AUTH + "\npublic_url: https://watchd.example")
    assert is_secure(public) and is_secure(public, origin="null") and not is_secure(public, origin=public.url)


def test_a_link_shows_its_own_run_and_gives_no_other_right(daemon, client):
    mine, other, holder = ask(daemon), ask(daemon, "another-run"), client(daemon)
    text = holder.get(mine["url"]).text
    assert "<dd>shop</dd>" in text and "<code>r1</code>" in text
    assert [each for each in (str(daemon.folder), "another-run", "/runs/") if each in text] == []
    token = {"token": mine["token"]}
    assert holder.get(f"/approvals/{other['id']}", params=token).status_code == 403
    assert {holder.get(path, params=token).status_code for path in ("/", "/runs/r1", "/controls")} == {401}


def test_a_viewer_sees_an_approval_but_decides_only_with_the_link_and_then_as_its_owner(daemon, client):
    approval, viewer = ask(daemon), client(daemon, "cat")
    text = viewer.get(path := f"/approvals/{approval['id']}").text
    assert "An operator can decide this" in text and str(daemon.folder) not in text
    assert viewer.post(path, data={"decision": "deny"}).status_code == 403
    assert "Denied by ops" in viewer.post(approval["url"], data={"decision": "deny"}).text


def test_the_link_works_through_a_proxy_where_there_is_no_auth(live, client, tmp_path):
    (tmp_path / "shop").mkdir()
    holder = client(daemon := live(TASKS))
    holder.headers["x-forwarded-for"] = "192.0.2.1"
    assert "Denied by ops" in holder.post(ask(daemon)["url"], data={"decision": "deny"}).text


def test_the_commands_say_that_an_action_is_held_warn_before_closing_and_reopen(daemon):
    name, env = ask(daemon)["id"], {"WATCHD_TOKEN": "token-of-bob"}
    daemon.http.post("/v1/pause")
    assert "It is held, because recovery is paused" in daemon.cli("approve", name, env=env).stdout
    assert daemon.http.post(f"/v1/approvals/{name}", json={"decision": "approve"}).status_code == 409
    daemon.http.delete("/v1/pause")
    eventually(lambda: "started" in daemon.trail("action"))
    closed = daemon.cli("close", "r", env=env)
    assert closed.stderr == "Warning: closing the run stops its running action midway: sleep 60\n"
    assert (closed.returncode, daemon.view()["closed_by"]) == (0, "bob")
    assert daemon.cli("reopen", "r", env=env).stdout.endswith("again. It is failed.\n")
    assert daemon.view()["incident"]["decision"] == "reopened"
