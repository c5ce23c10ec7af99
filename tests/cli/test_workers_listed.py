"""`watchd status` and the status page list workers, without being flooded by them."""

from types import SimpleNamespace

import pytest

from watchd.cli.remote import Remote
from watchd.engine import needs, queries, task_queries
from watchd.web.rendering import page

UP = {"name": "ci", "version": "1", "state": "up", "last_heard": "2026-01-01T00:00:00Z", "runs": 1, "single_run": False}
ODD = "<b>[red]\x1b[31m"
WORKERS = [UP | {"host": f"runner-{number:03}"} for number in range(198)]
WORKERS += [UP | {"host": "asleep", "state": "away"}, UP | {"host": ODD, "name": ODD, "version": ODD, "state": "gone"}]


@pytest.fixture(params=["status", "page"])
def show(request, timeline, cli, monkeypatch):
    def shown(workers):
        t = timeline()
        status = t.read(queries.status) | {"workers": workers, "reload_error": None, "actions": []}
        if request.param == "status":
            nothing = {"runs": [], "next": None}
            monkeypatch.setattr(Remote, "call", lambda *it: status if it[2] == "/v1/status" else nothing)
            return cli("status").stdout
        visitor = SimpleNamespace(form_token="", seen="", has_just_sent=False, signed_in=False, is_operator=True)
        found = {"needs": t.read(needs.of_runs, kind="", page=1), "tasks": t.read(task_queries.rows, 1), "faults": {}}
        found |= {"open": t.read(queries.open_runs), "results": [], "asked": {"needs": ""}}
        html = page("overview.html", visitor=visitor, here="/", status=status, **found).body.decode()
        assert "<b>[red]" not in html
        return html

    return shown


def test_those_that_are_not_up_come_first_and_the_rest_are_counted(show):
    text = show(WORKERS)
    assert "1 gone, 1 away, 198 up" in text and "190 more" in text and "\x1b" not in text
    assert text.index("[red]") < text.index("asleep") < text.index("runner-000") and text.count("runner-") == 8


def test_nothing_is_said_when_there_are_none(show):
    assert "Workers" not in show([])
