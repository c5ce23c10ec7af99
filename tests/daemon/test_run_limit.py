import asyncio

from tests.fuzz.scene import running
from tests.otel import otlp


def test_at_the_limit_open_runs_go_on_and_new_ones_wait_for_room(tmp_path, monkeypatch):
    monkeypatch.setattr("watchd.engine.ingest.MAX_RUNS", 2)

    async def scenario():
        async with running(tmp_path) as scene:

            def send(*runs):
                return scene.http.post("/v1/events", json=[{"run": run, "kind": "usage"} for run in runs])

            assert (await send("a", "b")).is_success
            refused = await send("c", "a")
            assert (refused.status_code, "open runs" in refused.text) == (503, True)
            assert (await scene.http.get("/v1/runs/a")).json()["totals"]["model_calls"] == 2
            spans = await scene.http.post("/v1/traces", json=otlp.traces(otlp.chat(1)))
            assert "open runs" in spans.json()["partialSuccess"]["errorMessage"]
            assert await scene.show_all() == ["a", "b"]
            await scene.http.post("/v1/runs/b/close")
            assert (await send("c")).is_success

    asyncio.run(scenario())


def test_scan_refuses_more_runs_than_the_limit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("watchd.offline.scanner.MAX_RUNS", 2)
    (tmp_path / "many.ndjson").write_text("".join(f'{{"run": "r{number}", "kind": "start"}}\n' for number in range(3)))
    result = cli("scan", "many.ndjson")
    assert (result.exit_code, "limit of 2 runs" in result.stderr) == (2, True)
