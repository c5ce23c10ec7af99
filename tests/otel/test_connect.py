import pytest
from watchd.adapters.otel import Otel

from watchd.adapter import Endpoint
from watchd.privacy.redactor import Redactor

URL = "http://127.0.0.1:7318"


def environment(task="job", **environ):
    return Otel("otel", None, Redactor(b"")).environment(Endpoint(URL, "a,b"), "run 1,2", task, environ)


def test_a_wrapped_command_keeps_its_own_resource_attributes():
    assert environment(OTEL_RESOURCE_ATTRIBUTES="team=a%20b, watchd.run.id=outer,") == {
        "OTEL_RESOURCE_ATTRIBUTES": "team=a%20b,watchd.run.id=run%201%2C2,watchd.task=job,watchd.claim=false",
        "OTEL_EXPORTER_OTLP_ENDPOINT": URL,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20a%2Cb",
    }
    assert (
        "watchd.task=own" in environment(None, OTEL_RESOURCE_ATTRIBUTES="watchd.task=own")["OTEL_RESOURCE_ATTRIBUTES"]
    )


def test_telemetry_that_goes_elsewhere_is_neither_diverted_nor_given_the_token():
    assert list(environment(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{URL}0/v1/traces")) == ["OTEL_RESOURCE_ATTRIBUTES"]
    assert "OTEL_EXPORTER_OTLP_HEADERS" in environment(OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=f"{URL}/v1/logs")


@pytest.mark.parametrize("runtime", ["otel", "graph-tool-call"])
def test_connect_prints_what_a_shell_can_evaluate(cli, runtime):
    lines = [line for line in cli("connect", runtime).stdout.splitlines() if not line.startswith("#")]
    assert lines == [f"export OTEL_EXPORTER_OTLP_ENDPOINT={URL}", "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"]
    assert "\nunset OTEL_EXPORTER_OTLP_ENDPOINT " in cli("connect", runtime, "--remove").stdout


def test_a_grpc_address_is_checked_with_the_config(cli, tmp_path):
    (tmp_path / "watchd.yaml").write_text("version: 1\nsources: {otel: {grpc: 'http://127.0.0.1:7317'}}")
    result = cli("check", "-c", "watchd.yaml")
    assert result.exit_code == 2 and "a host and a port" in result.stderr


@pytest.mark.parametrize(
    ("address", "auth", "refused"),
    [("0.0.0.0", "", True), ("[::]", "", True), ("[::1]", "", False), ("0.0.0.0", "auth: {ingest_token: t}", False)],
)
def test_grpc_off_loopback_needs_auth(cli, tmp_path, address, auth, refused):
    (tmp_path / "watchd.yaml").write_text(f"version: 1\nsources: {{otel: {{grpc: '{address}:7317'}}}}\n{auth}")
    result = cli("check", "-c", "watchd.yaml")
    assert (result.exit_code, "sources.otel.grpc: off loopback" in result.stderr) == (2 * refused, refused)
