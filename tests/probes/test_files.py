import os

import pytest

from watchd.config.document import ConfigError
from watchd.worker.probes import content, files

PASS = ("pass", None)
REPORT = '{"state": "done", "count": 3, "ok": true, "zero": 0, "items": [1, 2], "code": "007"}'


def test_a_file_must_exist_and_be_from_this_run(bench):
    assert bench.check({"file": "out.md"}) == ("fail", "out.md does not exist")
    path = bench.write("out.md", "x")
    assert bench.check({"file": "out.md"}) == PASS
    os.utime(path, (0, bench.since - 7200))
    assert bench.check({"file": "out.md"}) == ("fail", "out.md is not from this run: it was last changed 2h before it")
    assert bench.check({"file": "out.md", "fresh": False}) == PASS


def test_a_small_file_fails_with_both_sizes(bench):
    bench.write("out.md", "x" * 20)
    assert bench.check({"file": "out.md", "min_size": "1KB"})[1] == "out.md has 20 bytes, expected at least 1,000"
    assert bench.check({"file": "out.md", "min_size": 20}) == PASS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(bench, encoding, newline):
    bench.write("out.json", f'{{{newline}"größe": 2}}{newline}'.encode(encoding))
    bench.write("count", f"7{newline}".encode(encoding))
    assert bench.check({"file": "out.json", "contains": '{\n"größe"', "json": '"größe"', "equals": 2}) == PASS
    assert bench.progress(file="count") == 7


def test_missing_text_is_named_and_the_content_is_not_quoted(bench):
    bench.write("out.md", "private")
    assert bench.check({"file": "out.md", "contains": "# "})[1] == 'out.md does not contain "# " (it has 7 bytes)'


@pytest.mark.parametrize(
    ("keys", "missing"),
    [
        ({"json": "state", "equals": "done"}, None),
        ({"json": "ok", "equals": True}, None),
        ({"json": "zero", "equals": 0}, None),
        ({"json": "length(items)", "at_least": 2, "at_most": 2}, None),
        ({"json": "ok"}, None),
        ({"json": "state", "equals": "live"}, '`state` in r.json is "done", expected live'),
        ({"json": "code", "equals": 7}, '`code` in r.json is "007", expected 7'),
        ({"json": "ok", "equals": 1}, "`ok` in r.json is true, expected 1"),
        ({"json": "count", "at_least": 5}, "`count` in r.json is 3, expected at least 5"),
        ({"json": "errors", "at_most": 0}, "`errors` in r.json is missing, expected at most 0"),
        ({"json": "zero"}, "`zero` in r.json is 0, expected a value that is not false, zero or empty"),
    ],
)
def test_a_json_value_is_shown_beside_the_expected_one(bench, keys, missing):
    bench.write("r.json", REPORT)
    assert bench.check({"file": "r.json"} | keys) == ("fail" if missing else "pass", missing)


def test_broken_json_fails_but_an_expression_that_cannot_apply_is_an_error(bench):
    bench.write("r.json", REPORT[:-1])
    assert bench.check({"file": "r.json", "json": "ok"}) == ("fail", "r.json is not valid JSON")
    bench.write("r.json", REPORT)
    assert bench.check({"file": "r.json", "json": "length(count)"})[0] == "error"


def test_a_pattern_counts_the_files_that_pass(bench):
    pages = {"file": "out/**/*.md", "contains": "# ", "count": 2}
    assert bench.check(pages) == ("fail", "no file matches out/**/*.md")
    bench.write("out/a.md", "# A")
    bench.write("out/deep/b.md", "B")
    assert bench.check(pages)[1].startswith("out/**/*.md has 1 passing files, expected 2 (b.md does not contain")
    bench.write("out/deep/b.md", "# B")
    assert bench.check(pages) == bench.check(pages | {"file": f"{bench.work}/out/**/*.md"}) == PASS


def test_a_name_with_brackets_is_found_as_it_is(bench):
    bench.write("[id].tsx", "x")
    assert bench.check({"file": "[id].tsx"}) == PASS


def test_a_pipe_is_never_opened(bench):
    os.mkfifo(bench.work / "out")
    assert bench.check({"file": "out", "contains": "x"}) == ("fail", "out is not a regular file")
    assert bench.progress(file="out") == "out is not a regular file"


def test_text_that_may_lie_past_the_limit_is_an_error(bench, monkeypatch):
    for module in (content, files):
        monkeypatch.setattr(module, "MAX_BYTES", 10)
    bench.write("out", "start" + "." * 20 + "end")
    assert [bench.check({"file": "out", "contains": text})[0] for text in ("start", "end")] == ["pass", "error"]


def test_without_a_directory_a_check_is_an_error(bench):
    bench.work.rmdir()
    assert bench.check({"file": "out.md"}) == ("error", "the working directory does not exist")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"jsn": "a"}, "did you mean `json`?"),
        ({"json": "a["}, "not a JMESPath expression"),
        ({"equals": 1}, "name it with `json`"),
    ],
)
def test_a_faulty_predicate_is_refused_at_load(bench, keys, message):
    with pytest.raises(ConfigError) as refused:
        bench.check({"file": "r.json"} | keys)
    assert message in str(refused.value)


def test_progress_is_a_number_lines_or_size_in_either_direction(bench):
    assert bench.progress(file="log") == "log does not exist"
    assert bench.progress(file="log", measure="lines") == 0
    bench.write("log", "left:\n12\n")
    bench.write("r.json", REPORT)
    assert [bench.progress(file="log", measure=each) for each in ("number", "lines", "size")] == [12, 2, 9]
    assert bench.progress(file="r.json", json="count", direction="down") == -3
    assert bench.progress(file="r.json", json="state") == '`state` in r.json is "done", expected a number'


def test_junit_counts_only_the_tests_that_pass(bench):
    cases = "".join(f"<testcase>{inner}</testcase>" for inner in ("", "<system-out/>", "<failure/>", "<skipped/>"))
    bench.write("a.xml", f"\ufeff<testsuites><testsuite>{cases}</testsuite></testsuites>")
    bench.write("b.xml", "<testsuite><testcase/><testcase><error/></testcase></testsuite>")
    assert bench.progress(junit="*.xml") == 3
    bench.write("b.xml", "<testsuite><testc")
    assert bench.progress(junit="*.xml").startswith("b.xml is not valid XML")


def test_milestones_count_in_order(bench):
    milestones = ["outline.md", {"file": "draft.md", "contains": "End"}, {"command": ["true"]}]
    bench.write("draft.md", "End")
    assert bench.progress(milestones=milestones) == 0
    bench.write("outline.md", "")
    assert bench.progress(milestones=milestones) == 3
    assert bench.progress(milestones=["outline.md", {"command": ["no-such-program"]}]).startswith("milestone 2:")
