"""Plays one seed in a scratch folder."""

import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .bounds import caches_for, slices_for
from .ledger import BrokenPromiseError
from .shared.world import SharedWorld
from .skipping.world import SkippingWorld
from .workers.world import WorkersWorld
from .world import World

WORLDS = {"apart": World, "shared": SharedWorld, "workers": WorkersWorld, "skipping": SkippingWorld}


@dataclass
class Outcome:
    story: list[str]
    counts: Counter
    failure: str | None  # begins with the name of the promise


def play(seed, kind="apart"):
    with tempfile.TemporaryDirectory() as folder, caches_for(seed), slices_for(seed):
        world, failure = WORLDS[kind](seed, Path(folder, "watchd.db")), None
        try:
            world.play()
        except BrokenPromiseError as error:
            failure = str(error)
        except Exception as error:
            world.story.append(traceback.format_exc())
            failure = f"keeps_running: {error!r}"
        return Outcome(world.story, world.counts, failure)
