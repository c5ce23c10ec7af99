"""A few runs fill no cache and no slice, so every fourth seed has tiny ones."""

from contextlib import nullcontext
from unittest import mock

from watchd.engine import due_runs, run_cache


def caches_for(seed):
    tiny = mock.patch.multiple(run_cache, LIVE_KEPT=seed // 4 % 2, FINISHED_KEPT=seed // 8 % 2)
    return tiny if seed % 4 == 3 else nullcontext()


def slices_for(seed):
    return mock.patch.object(due_runs, "SLICE", 1 + seed // 4 % 3) if seed % 4 == 3 else nullcontext()
