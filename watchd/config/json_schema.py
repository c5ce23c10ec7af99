"""The config's JSON Schema, for editors. It finds slips early; only `watchd check` has the last word."""

from typing import Any

from pydantic import create_model

from watchd.adapter import adapter_classes
from watchd.config.load import Settings
from watchd.tasks.task import Task
from watchd.tasks.types import Model


def config_schema() -> dict[str, Any]:
    listed: dict[str, Any] = {name: (adapter.Settings | None, None) for name, adapter in adapter_classes().items()}
    sources: Any = create_model("Sources", __base__=Model, **listed)
    sections = {"sources": sources, "defaults": Task, "tasks": dict[str, Task | None]}
    optional: dict[str, Any] = {name: (kind | None, None) for name, kind in sections.items()}
    whole = create_model("watchd", __base__=Settings, **optional)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | dict(_as_typed(whole.model_json_schema()))


def _as_typed(node: Any) -> Any:
    """watchd reads every scalar as text, so `[sleep, 5]` is fine where text is expected."""
    if isinstance(node, list):
        return [_as_typed(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("format") == "duration":
        return {"type": "string", "pattern": r"^\s*([0-9.]+\s*[A-Za-z]+\s*)+$", "examples": ["90s", "5m", "1h30m"]}
    schema = {"anyOf" if key == "oneOf" else key: _as_typed(value) for key, value in node.items()}
    if isinstance(schema.get("title"), str):
        del schema["title"]
    if schema.get("type") == "string" and not schema.keys() & {"enum", "const"}:
        schema["type"] = ["string", "number", "boolean"]
    return schema
