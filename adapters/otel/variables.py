"""The variables that point an OpenTelemetry SDK at watchd."""

import shlex
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from watchd.adapter import Endpoint

from . import declared

_OTLP, RESOURCE = "OTEL_EXPORTER_OTLP_", "OTEL_RESOURCE_ATTRIBUTES"


def exporter(endpoint: Endpoint) -> dict[str, str]:
    # Python's default protocol is gRPC, which the HTTP port does not speak.
    variables = {f"{_OTLP}ENDPOINT": endpoint.url, f"{_OTLP}PROTOCOL": "http/protobuf"}
    if endpoint.token:
        variables[f"{_OTLP}HEADERS"] = f"authorization={quote(f'Bearer {endpoint.token}', safe='')}"
    return variables


def for_run(endpoint: Endpoint, run: str, task: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    # The command's exit is the claim: it may invoke several agents before it is done.
    ours = {declared.RUN: run, declared.TASK: task, declared.CLAIM: "false"}
    pairs = [f"{key}={quote(value, safe='')}" for key, value in ours.items() if value]
    theirs = [pair for pair in environ.get(RESOURCE, "").split(",") if pair.strip()]
    kept = [pair for pair in theirs if not ours.get(pair.partition("=")[0].strip())]
    # Telemetry that already goes somewhere is not taken away from there, and the token is not sent there.
    elsewhere = any(
        value and key.startswith(_OTLP) and key.endswith("ENDPOINT") and not f"{value}/".startswith(f"{endpoint.url}/")
        for key, value in environ.items()
    )
    return {RESOURCE: ",".join(kept + pairs)} | ({} if elsewhere else exporter(endpoint))


def shell_lines(endpoint: Endpoint) -> Iterator[str]:
    """Fit for `eval`."""
    yield "# Set these in the agent's environment. No file was changed."
    for key, value in exporter(endpoint).items():
        yield f"export {key}={shlex.quote(value)}"
    yield f"# To name its task: export {RESOURCE}={declared.TASK}=NAME"


def undoing_lines() -> Iterator[str]:
    yield "# Remove these from the agent's environment. No file was changed."
    yield f"unset {_OTLP}ENDPOINT {_OTLP}PROTOCOL {_OTLP}HEADERS"
