set -eu
pins="pydantic-ai-slim[openai]==2.82.0 openai==3.76.1 graph-tool-call==0.47.0 opentelemetry-sdk==1.46.2
opentelemetry-exporter-otlp-proto-http==1.46.1 opentelemetry-exporter-otlp-proto-grpc==1.46.1"
folder=.tools/otel
if [ "$(cat $folder/version 2>/dev/null)" != "$pins" ]; then
    .venv/bin/python -m venv --clear $folder
    (set -f && $folder/bin/python -m pip install --quiet --disable-pip-version-check $pins)
    echo "$pins" >$folder/version
fi
