"""Finds and loads a policy: a shipped one by its name, or a file by its path."""

from importlib.resources import files
from pathlib import Path

from watchd.config.document import ConfigError, read_document
from watchd.config.validation import validate
from watchd.core.policy import Policy


def load_policy(name: str, folder: Path = Path()) -> Policy:
    shipped = Path(str(files("watchd.policies") / f"{name}.yaml"))
    path = shipped if name.isidentifier() and shipped.is_file() else folder / Path(name).expanduser()
    if not path.exists():
        raise ConfigError(f"there is no policy `{name}`: write `default`, or the path of a YAML file")
    document = read_document(path)
    document.require_variables()
    return validate(Policy, document.data, document)
