"""python -m tests.simulation: many seeds, one seed's story, or the broken guards."""

import argparse
import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .guards import CATCHES, GUARDS, first_catch
from .runner import WORLDS, play


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument(
        "--world",
        choices=WORLDS,
        default="apart",
        help="where the agents work",
    )
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to play")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--story", type=int, metavar="SEED", help="print all that happens with this seed")
    parser.add_argument("--guards", action="store_true", help="break each guard in turn, and record a seed that fails")
    options = parser.parse_args()
    if options.story is not None:
        outcome = play(options.story, options.world)
        print(*outcome.story, outcome.failure or "Every promise held.", sep="\n")
        return bool(outcome.failure)
    with ProcessPoolExecutor(options.jobs) as pool:
        if options.guards:
            return _guards(pool)
        return _seeds(pool, range(options.first, options.first + options.seeds), options.world)


def _seeds(pool, seeds, world):
    began, counts, failed = time.monotonic(), Counter(), 0
    for seed, outcome in zip(seeds, pool.map(partial(play, kind=world), seeds, chunksize=10), strict=True):
        counts += outcome.counts
        if outcome.failure:
            failed += 1
            print(f"--story {seed}: {outcome.failure}", flush=True)
    print(", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())))
    print(f"{len(seeds) - failed:,} of {len(seeds):,} seeds passed in {time.monotonic() - began:.0f} s.")
    return bool(failed)


def _guards(pool):
    seeds = {}
    for guard, catch in zip(GUARDS, pool.map(first_catch, GUARDS), strict=True):
        seeds[guard] = catch and catch[0]
        print(f"{guard}: " + ("seed {}, {}".format(*catch) if catch else "NOT CAUGHT"), flush=True)
    CATCHES.write_text(json.dumps(seeds, indent=2) + "\n")
    return None in seeds.values()


if __name__ == "__main__":
    sys.exit(main())
