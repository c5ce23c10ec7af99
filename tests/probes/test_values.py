"""A run's values in probes. Each stays text, and one that is missing is an error."""

import json

import pytest

from watchd.privacy.redactor import Redactor
from watchd.tasks.task import Task

ALIAS = Redactor(b"key").name("someone@example.com")
RECORD = ["sh", "-c", 'printf "%s\\n" "$@" > got; echo \'{"pass": true, "confidence": 1}\'', "sh"]


@pytest.fixture
def bench(bench):
    bench.values = {
        "run": "r1",
        "task": "job",
        "date": "2027-03-04T23:30:00-08:00",
        "branch": "fix/x",
        "label.t": "T-1",
    }
    return bench


def got(bench):
    return (bench.work / "got").read_text().splitlines()


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{task}/{run}.md", "job/r1.md"),
        ("report-{date}.md", "report-2027-03-04.md"),
        ("{date:%Y/%m/%d-%H}.md", "2027/03/04-23.md"),
        ("{branch}/{label.t}", "fix/x/T-1"),
        ("{other}-{{run}}-{date:YYYY}-{pid}", "{other}-{{run}}-{date:YYYY}-{pid}"),
    ],
)
def test_a_file_is_named_by_the_runs_values(bench, template, name):
    assert bench.check({"file": template}) == ("fail", f"{name} does not exist")
    bench.write(name, "")
    assert bench.check({"file": template}) == ("pass", None)


@pytest.mark.parametrize("label", ["*", "**", "?", "[a-z]", "a-z", "--help", "$(id)", "{run}", "a b", "größe"])
@pytest.mark.parametrize(
    ("template", "other"), [("{label.t}.md", "b.md"), ("*/{label.t}.md", "x/b.md"), ("*/[{label.t}].md", "x/b.md")]
)
def test_a_label_in_a_files_name_is_no_pattern(bench, label, template, other):
    bench.values["label.t"] = label
    for name in (other, "r1.md"):
        bench.write(name, "")
    assert bench.check({"file": template})[0] == "fail"
    bench.write(template.replace("*", "x").replace("{label.t}", label), "")
    assert bench.check({"file": template})[0] == "pass"


def test_the_configs_own_pattern_still_works_beside_a_value(bench):
    bench.write("[T-1]/7.md", "")
    assert bench.check({"file": "[[]{label.t}]/[0-9].*"})[0] == "pass"


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("{label.a}", "../x", "b"),
        ("out/{label.a}", "y/../../../x", "b"),
        ("{label.a}", "/etc/passwd", "b"),
        ("{label.a}", "~", "b"),
        ("out/{label.a}", ".", "b"),
        ("{label.a}{label.b}/x", ".", "."),
        (".{label.a}", "./x", "b"),
        ("{label.a}../../x", "out/", "b"),
        ("--in={label.a}", "/etc/passwd", "b"),
    ],
)
def test_no_value_leads_out_of_the_directory(bench, page, template, first, second):
    bench.values |= {"label.a": first, "label.b": second}
    bench.write("out/y/z", "")
    bench.write("../x", "1")
    command = [*RECORD, "--", template]
    for predicate in ({"file": template}, {"command": command}, {"judge": command}, {"http": f"{page.url}/{template}"}):
        status, why = bench.check(predicate)
        assert (status, why.endswith("which could name another directory")) == ("error", True)
    for progress in ({"file": template}, {"junit": template}, {"milestones": [template]}):
        assert "could name another directory" in bench.progress(**progress)
    assert (page.paths, (bench.work / "got").exists()) == ([], False)


@pytest.mark.parametrize("label", ["*", "../x", "--help", "$(id)", ".*", "{run}"])
def test_a_label_in_contains_is_text(bench, page, label):
    bench.values["label.t"] = label
    for text, status in (("see r1", "fail"), (f"see {label}", "pass")):
        page.body = text
        bench.write("out", text)
        for place in ({"file": "out"}, {"http": page.url}):
            assert bench.check(place | {"contains": "see {label.t}"})[0] == status


@pytest.mark.parametrize(
    ("label", "encoded"),
    [("*", "%2A"), ("--help", "--help"), ("$(id)", "%24%28id%29"), ("a/b?c=d&e#f", "a%2Fb%3Fc%3Dd%26e%23f")],
)
def test_a_label_stays_in_its_part_of_an_address(bench, page, label, encoded):
    bench.values |= {"label.t": label, "label.up": "../x"}
    page.body, probe = "3", {"http": page.url + "/{label.t}?q={label.t}&up={label.up}"}
    assert (bench.check(probe)[0], bench.progress(**probe), bench.look("reachable", reachable=probe).value) == (
        "pass",
        3,
        1,
    )
    assert page.paths == [f"/page/{encoded}?q={encoded}&up=%2E%2E%2Fx"] * 3


@pytest.mark.parametrize("kind", ["command", "judge"])
@pytest.mark.parametrize("label", ["*", "$(id)", "a b; c", "{run}", "https://example.com/pull/1", "main..fix"])
def test_a_label_is_one_argument(bench, kind, label):
    bench.values["label.t"] = label
    assert bench.check({kind: [*RECORD, "{label.t}", "--id={label.t}"]})[0] == "pass"
    assert got(bench) == [label, f"--id={label}"]


@pytest.mark.parametrize("kind", ["command", "judge"])
@pytest.mark.parametrize(("template", "label"), [("{label.t}", "--help"), ("--{label.t}", "help")])
def test_a_label_is_never_an_option(bench, kind, template, label):
    bench.values["label.t"] = label
    assert bench.check({kind: [*RECORD, template]}) == (
        "error",
        f"{template} would be --help, which reads as an option",
    )
    assert (bench.check({kind: [*RECORD, "--", template]})[0], got(bench)) == ("pass", ["--", "--help"])


def test_a_script_stays_as_written_and_reads_variables(bench):
    bench.values |= {"label.t": "$(id)", "label.pull-request": "7"}
    script = (
        "printf '%s\\n' '{label.t}' $WATCHD_DATE $WATCHD_BRANCH \"$WATCHD_LABEL_T\" $WATCHD_LABEL_PULL_REQUEST > got"
    )
    assert bench.check({"command": ["env", "sh", "-ec", script]})[0] == "pass"
    assert got(bench) == ["{label.t}", "2027-03-04", "fix/x", "$(id)", "7"]


@pytest.mark.parametrize("values", [{}, {"label.x": ""}, {"label.x": ALIAS}])
def test_a_missing_value_is_an_error_and_never_a_failure(bench, page, values):
    bench.values |= values
    url, command = {"http": page.url + "?x={label.x}"}, {"command": ["false", "{label.x}"]}
    script = {"command": ["sh", "-c", 'grep "$WATCHD_LABEL_X" nothing']}
    files = [{"file": "{label.x}"}, {"file": "gone", "contains": "{label.x}"}]
    for predicate in (url, command, script, *files, {"judge": ["false", "{label.x}"]}):
        check = bench.look("outcome", outcome=[predicate])
        assert (check.status, check.missing.startswith("the run has no value for"), check.judged) == (
            "error",
            True,
            False,
        )
    for probe in (url, command, script):
        assert bench.look("reachable", reachable=probe).error.startswith("the run has no value for")
        assert bench.progress(**probe).startswith("the run has no value for")


def test_a_script_may_say_that_it_can_do_without_a_label(bench):
    assert bench.check({"command": ["sh", "-c", 'test "${WATCHD_LABEL_X:-none}" = none']})[0] == "pass"


def test_a_later_label_cannot_take_over_the_variable_of_one_that_is_set(bench):
    bench.values["label.T"] = "easier"
    assert bench.check({"command": ["sh", "-c", "test $WATCHD_LABEL_T = easier"]})[0] == "error"


def test_the_tasks_own_env_keeps_its_meaning(bench):
    outcome = {"command": ["sh", "-c", "test $WATCHD_BRANCH-$WATCHD_LABEL_X = a-b"]}
    assert bench.look("outcome", outcome=outcome, env={"WATCHD_BRANCH": "a", "WATCHD_LABEL_X": "b"}).status == "pass"


def test_progress_takes_values(bench):
    bench.write("T-1.txt", "4")
    bench.write("T-1.xml", "<testsuite><testcase/></testsuite>")
    assert bench.progress(file="{label.t}.txt") == bench.progress(command=["cat", "{label.t}.txt"]) == 4
    assert bench.progress(junit="{label.t}.x*") == bench.progress(milestones=["{label.t}.txt", "{run}.txt"]) == 1


def test_the_branch_is_the_directorys_present_one_or_else_the_runs(bench):
    outcome = {"file": "{branch}.md"}
    bench.git("init", "-b", "topic/new")
    bench.commit()
    result = bench.result("outcome", outcome=outcome)
    assert (result.found.missing, result.branch) == ("topic/new.md does not exist", "topic/new")
    bench.git("checkout", "--detach")
    result = bench.result("outcome", outcome=outcome)
    assert (result.found.missing, result.branch) == ("fix/x.md does not exist", None)


def test_a_private_branch_is_checked_but_not_reported(bench):
    bench.git("init", "-b", "for/someone@example.com")
    bench.write("for/someone@example.com", "")
    result = bench.result("outcome", outcome={"file": "{branch}"})
    assert (result.found.status, result.branch[:7]) == ("pass", "hidden-")


def test_a_judge_has_one_version_for_all_runs(bench):
    outcome = {"judge": ["sh", "-c", 'echo "$0"', json.dumps({"pass": True, "confidence": 1}), "{label.t}"]}
    first = bench.look("outcome", outcome=outcome).rubric
    bench.values["label.t"] = "T-2"
    assert first is not None
    assert bench.look("outcome", outcome=outcome).rubric == first


def test_an_outcome_has_the_version_that_the_first_release_gave_it():
    outcome = [{"file": "a-{date}"}, {"http": "http://a/b"}, {"git": "clean"}, {"command": ["a"]}, {"judge": ["b"]}]
    assert Task.model_validate({"outcome": outcome}).outcome_version == "016b54c40865"


def test_a_directory_must_still_fit_the_pattern_when_it_is_checked(bench):
    keys = {"workdir": None, "match": {"workdir": str(bench.work / "tree-*")}, "outcome": {"file": "out"}}
    inside, outside = bench.write("tree-1/src/out", "").parent, bench.write("other/out", "").parent
    (link := bench.work / "tree-2").symlink_to(outside)
    assert bench.look("outcome", directory=inside, **keys).status == "pass"
    assert "no longer under `match.workdir`" in bench.look("outcome", directory=link, **keys).missing


def test_a_command_is_not_run_beside_the_config_for_lack_of_a_directory_that_fits(bench):
    keys = {"workdir": None, "match": {"workdir": str(bench.work / "*")}, "outcome": {"command": ["true"]}}
    assert bench.look("outcome", **keys).status == "error"
