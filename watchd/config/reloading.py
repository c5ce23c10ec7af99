"""Loads a running service's config again, without holding up its event loop."""

from collections.abc import Callable
from pathlib import Path

from watchd.config.document import ConfigError
from watchd.config.load import Config, load_config, reload_config
from watchd.system import threads

_SECONDS = 60


async def reload_in_thread(old: Config, load: Callable[[Path], Config] = load_config) -> Config:
    try:
        return await threads.call((old.path, "reload"), lambda: reload_config(old, load), _SECONDS)
    except threads.HungError:
        raise ConfigError(f"{old.path}, or a policy that it names, does not answer: check its mount") from None
