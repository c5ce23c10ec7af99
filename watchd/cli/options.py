"""Options that several commands share, and the config's default places."""

import json
from pathlib import Path
from typing import Any

import click

from watchd.errors import BadInputError

_PLACES = ("watchd.yaml", "~/.config/watchd/watchd.yaml", "/etc/watchd/watchd.yaml")
_CONFIG_HELP = f"The config file. Default: $WATCHD_CONFIG, or the first of {', '.join(_PLACES)}."
PATH = click.Path(path_type=Path)


def _find(_ctx: click.Context, _parameter: click.Parameter, given: Path | None) -> Path | None:
    return given or next((path for place in _PLACES if (path := Path(place).expanduser()).exists()), None)


config_option = click.option(
    "-c", "--config", "config_path", type=PATH, envvar="WATCHD_CONFIG", callback=_find, help=_CONFIG_HELP
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def required(config_path: Path | None) -> Path:
    if config_path is None:
        fix = "write watchd.yaml, which needs only `version: 1`, or name one with -c"
        raise BadInputError(f"no config was found: {fix}")
    return config_path


def echo_json(value: Any) -> None:
    click.echo(json.dumps(value))
