import socket

import pytest


@pytest.fixture
def closed_url():
    with socket.socket() as held:  # bound, so that nothing else can be there, and not listening
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


@pytest.mark.parametrize(
    ("status", "keys", "result", "missing"),
    [
        (200, {"contains": "draft", "json": "count", "at_least": 3}, "pass", ""),
        (404, {"status": 404}, "pass", ""),
        (404, {"contains": "draft"}, "fail", "answers 404, expected 2xx"),
        (200, {"json": "state", "equals": "live"}, "fail", 'is "draft", expected live'),
        (401, {}, "error", "answers 401"),
        (302, {}, "error", "answers 302"),
    ],
)
def test_a_reply_is_judged_by_its_status_and_content(bench, page, status, keys, result, missing):
    page.status, page.body = status, '{"state": "draft", "count": 3}'
    found = bench.check({"http": page.url} | keys)
    assert (found[0], missing in (found[1] or ""), len(page.asked)) == (result, True, 1)


def test_a_secret_is_sent_and_never_shown(bench, page, monkeypatch):
    monkeypatch.setenv("KEY", "open-sesame")
    page.body = '{"echo": "open-sesame"}'
    predicate = {"http": f"{page.url}?sig=inline", "headers": {"x-key": "${KEY}"}, "json": "echo", "equals": "x"}
    assert bench.check(predicate)[1] == f'`echo` in {page.url} is "${{KEY}}", expected x'
    assert page.asked[0]["x-key"] == "open-sesame"


def test_no_reply_is_an_error_for_an_outcome_and_down_for_reachable(bench, closed_url):
    assert bench.check({"http": closed_url})[0] == "error"
    assert bench.look("reachable", reachable={"http": closed_url}).value == 0


def test_a_server_that_never_answers_is_given_up_on(bench):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/"
        assert bench.check({"http": url, "timeout": "100ms"}) == ("error", f"{url} gave no reply: timed out")


@pytest.mark.parametrize(("status", "value"), [(200, 1), (503, 0), (401, None)])
def test_reachable_follows_the_status(bench, page, status, value):
    page.status = status
    assert bench.look("reachable", reachable={"http": page.url}).value == value


def test_progress_is_read_only_from_a_good_reply(bench, page):
    page.body = '{"queue": {"left": 8}}'
    assert bench.progress(http=page.url, json="queue.left", direction="down") == -8
    page.status = 500
    assert bench.progress(http=page.url, json="queue.left").endswith("answers 500, expected 2xx")
