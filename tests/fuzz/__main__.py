"""`make fuzz`: plays rounds, and prints each distinct failure once, with the command that repeats it."""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import traceback

from tests.fuzz.rounds import TARGETS, play

parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
parser.add_argument("--seeds", type=int, default=200, help="how many, for each target")
parser.add_argument("--first", type=int, default=0, help="the first seed")
asked = parser.parse_args()

rounds = [(name, seed) for seed in range(asked.first, asked.first + asked.seeds) for name in asked.targets or TARGETS]
failures = set()
with tempfile.TemporaryDirectory() as home:
    os.environ["HOME"] = home
    for target, seed in rounds:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                play(target, seed)
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (target, type(error), place.filename, place.lineno)) not in failures:
                failures.add(kind)
                print(f"\npython -m tests.fuzz {target} --first {seed} --seeds 1")
                lines = traceback.format_exception(error, limit=-5, chain=False)
                print("".join(line[:400] for line in lines).encode(errors="replace").decode(), flush=True)
print(f"{len(rounds):,} rounds, {len(failures)} distinct failures")
sys.exit(bool(failures))
