"""Finding a run's task among many."""

from pathlib import Path
from random import Random

import pytest

from tests.simulation.breaks import instead
from watchd.runs.record import Identity
from watchd.tasks.matching import Match, Matches


def match(workdir=None, **keys):
    return Match.model_construct(workdir=workdir and Path(workdir), **keys)


def run(**keys):
    return Identity("native", "1", 0, **keys)


@pytest.mark.parametrize(
    ("workdir", "directory", "covered"),
    [
        ("/srv/shop", "/srv/shop", True),
        ("/srv/shop", "/srv//shop/./lib/", True),
        ("/srv/shop", "/srv/shopping", False),
        ("/srv/shop", "/srv", False),
        ("/srv/shop", None, False),
        ("/srv/*/repo", "/srv/a/repo/lib", True),
        ("/srv/*/repo", "/srv/a/b/repo", False),
        ("/srv/*/repo", "/srv/../repo", False),
        ("/srv/[a]?*", "/srv/[a]?b", True),
        ("/srv/[a]?*", "/srv/axb", False),
    ],
)
def test_a_workdir_covers_what_lies_under_it(workdir, directory, covered):
    assert (Matches({"task": match(workdir)}).first_for(run(workdir=directory)) == "task") is covered


def test_the_first_task_that_fits_is_found_whatever_it_is_filed_under():
    random, found = Random(0), set()
    workdirs, labels = [None, "/", "/a", "/a/b", "/a/b/c", "/b"], [{}, {}, {"x": "1"}, {"y": "1", "x": "2"}, {"/": "a"}]

    def some(*patterns):
        keys = {"workdir": [*workdirs, *patterns], "host": [None, None, "h", "/"], "labels": labels}
        return {key: random.choice(choices) for key, choices in keys.items()}

    for _ in range(500):
        by_task, who = {f"t{n}": match(**some(None, "/*/b", "/a/b*")) for n in range(8)}, run(**some())
        first = next((task for task, each in by_task.items() if each.fits(who)), None)
        assert Matches(by_task).first_for(who) == first
        found.add(first)
    assert len(found) == 9


@pytest.mark.parametrize("key", ["workdir", "host", "labels"])
def test_a_run_is_compared_with_one_task_of_two_hundred(key):
    def keys(number):
        return {key: {"workdir": f"/srv/p{number}", "host": f"h{number}", "labels": {"job": str(number)}}[key]}

    matches, compared = Matches({f"t{n}": match(**keys(n)) for n in range(200)}), []
    with instead(Match, "fits", lambda fits, each, who: compared.append(each) or fits(each, who)):
        assert matches.first_for(run(**keys(199))) == "t199"
    assert len(compared) == 1
