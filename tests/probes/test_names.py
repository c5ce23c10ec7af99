import pytest

from watchd.tasks.task import Task


@pytest.mark.parametrize(
    ("predicate", "found"),
    [
        ({"command": ["sh", "-c", "echo 2 failed; exit 1"]}, ("fail", "`the tests` exits 1 (2 failed)")),
        ({"command": ["sh", "-c", "kill -9 $$"]}, ("error", "`the tests` was ended by signal 9")),
        ({"command": ["true"], "pin": ["gone"]}, ("error", "the tests: gone is pinned, but does not exist")),
        ({"file": "out"}, ("fail", "the tests: out does not exist")),
        ({"git": "new_commit"}, ("fail", "the tests: the repository has no commit")),
        (
            {"judge": ["echo", '{"pass": false, "confidence": 1}']},
            ("fail", "the tests: the judge says fail with confidence 1"),
        ),
    ],
)
def test_messages_call_a_predicate_by_its_name(bench, predicate, found):
    bench.git("init")
    assert bench.check(predicate | {"name": "the tests"}) == found


def test_a_page_has_a_name_too(bench, page):
    page.status = 404
    assert bench.check({"http": page.url, "name": "site"}) == ("fail", f"site: {page.url} answers 404, expected 2xx")


@pytest.mark.parametrize(
    "predicate", [{"file": "a"}, {"http": "http://a"}, {"git": "clean"}, {"command": ["a"]}, {"judge": ["a"]}]
)
def test_a_name_is_no_part_of_a_version(predicate):
    plain, named = (
        Task.model_validate({"outcome": each, "progress": {"milestones": [each]}})
        for each in (predicate, predicate | {"name": "b"})
    )
    assert (plain.outcome_version, plain.progress_version) == (named.outcome_version, named.progress_version)
