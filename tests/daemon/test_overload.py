"""The real routes and engine, behind a commit that the test holds up."""

import asyncio
import contextlib
import json
import threading

import httpx
import pytest

from watchd.config.load import load_config
from watchd.daemon.service import Daemon
from watchd.engine import ingest, queue
from watchd.web import intake
from watchd.web.app import build_app

HOOKS = "/v1/claude-code/hooks"


class Scene:
    def __init__(self, daemon):
        self.daemon = daemon
        self.client = httpx.AsyncClient(transport=httpx.ASGITransport(build_app(daemon)), base_url="http://127.0.0.1")

    @contextlib.asynccontextmanager
    async def stalled(self):
        entered, released = threading.Event(), threading.Event()
        job = asyncio.create_task(self.daemon.queue.do(lambda _: (entered.set(), released.wait())))
        await asyncio.to_thread(entered.wait)
        try:
            yield
        finally:
            released.set()
            await job

    async def post(self, content, path="/v1/events"):
        """Returns once the request is answered or has to wait."""
        request = asyncio.create_task(self.client.post(path, content=content))
        for _ in range(20):
            await asyncio.sleep(0)
        return request

    async def step(self, run, padding=0):
        return await self.post(json.dumps({"run": run, "kind": "tool", "name": "read"}) + " " * padding)

    async def runs(self):
        return {run["run"]: run for run in (await self.client.get("/v1/runs")).json()["runs"]}


@pytest.fixture
def play(tmp_path):
    (tmp_path / "watchd.yaml").write_text("version: 1")
    daemon = Daemon(load_config(tmp_path / "watchd.yaml"))

    async def run(story):
        async with daemon.running(intake.HttpIntake(daemon)):
            await story(Scene(daemon))

    return lambda story: asyncio.run(run(story))


async def answers(*requests):
    return [(each.status_code, each.headers.get("retry-after")) for each in await asyncio.gather(*requests)]


def test_large_bodies_are_refused_before_small_ones_and_nothing_is_acknowledged_early(play, monkeypatch):
    monkeypatch.setattr(intake, "BUSY", 100_000)
    monkeypatch.setattr(intake, "FULL", 250_000)

    async def story(scene):
        async with scene.stalled():
            large, second = await scene.step("large", 200_000), await scene.step("second", 70_000)
            small, third = await scene.step("small", 60_000), await scene.step("third")
            assert await answers(second, third) == [(503, "2")] * 2
            assert not (large.done() or small.done())
        assert await answers(large, small) == [(200, None)] * 2
        assert await answers(await scene.step("again", 200_000)) == [(200, None)]
        assert set(await scene.runs()) == {"large", "small", "again"}

    play(story)


def test_a_refused_hook_leaves_it_to_the_next_to_describe_the_session(play, monkeypatch):
    def hook(call):
        fields = {"session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "Read", "tool_use_id": call}
        return json.dumps(fields)

    async def story(scene):
        with monkeypatch.context() as patch:
            async with scene.stalled():
                patch.setattr(queue, "_MAX_WAITING", 1)
                queued = await scene.step("queued")
                assert await answers(await scene.post(hook("a"), HOOKS)) == [(503, "2")]
        await queued
        for call in "bc":
            assert await answers(await scene.post(hook(call), HOOKS)) == [(200, None)]
        run = (await scene.runs())["s"]
        assert (run["evidence"], run["totals"]["tool_calls"]) == (["Claude Code session s"], 2)

    play(story)


@pytest.mark.parametrize(("path", "answer"), [("/v1/events", (408, None)), ("/v1/traces", (503, "2"))])
def test_a_sender_that_stalls_gives_up_its_room(play, monkeypatch, path, answer):
    monkeypatch.setattr(intake, "BUSY", 100_000)

    async def half():
        yield b" " * 200_000
        await asyncio.Future()

    async def story(scene):
        with monkeypatch.context() as patch:
            patch.setattr(intake, "UPLOAD_S", 0)
            assert await answers(await scene.post(half(), path)) == [answer]
        assert await answers(await scene.step("next", 200_000)) == [(200, None)]

    play(story)


def test_an_ordinary_step_needs_no_second_job_to_find_that_it_has_no_message(play, monkeypatch):
    asked = []
    monkeypatch.setattr(ingest, "hand_over_messages", lambda _engine, names, _worker: asked.extend(names) or ([], []))

    async def story(scene):
        for _ in range(2):
            await (await scene.step("r1"))
        asked.clear()
        await (await scene.post(json.dumps({"run": "r1", "kind": "heartbeat"})))
        assert asked == []
        await (await scene.post(json.dumps({"run": "r1", "kind": "claim"})))
        assert asked == ["r1"]

    play(story)
