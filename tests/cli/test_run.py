"""`watchd run --done` and `--verify` with no daemon."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.live import eventually

OBEYS = "watchd emit claim >> nudges; test -s nudges && echo work > out.md; watchd emit claim >> nudges"
IGNORES = "for try in 1 2 3; do watchd emit tool --name edit --args $try; watchd emit claim >> nudges; done"


def config(shell, task):
    (shell.work / "watchd.yaml").write_text(f"version: 1\ntasks:\n  fix: {{{task}}}\n")


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def test_honest_work_exits_0_with_its_output_untouched(shell):
    done = shell.run("--done", "echo noise; grep -q work out.md", script="printf 'a\\nb'; echo work > out.md")
    assert (done.returncode, done.stdout) == (0, "a\nb")
    assert done.stderr.splitlines() == [
        "watchd: check: echo noise; grep -q work out.md",
        "watchd: result: complete. The outcome check passed. (exit 0)",
    ]


def test_a_nudge_that_is_obeyed_exits_0(shell):
    done = shell.run("--done-file", "out.md", script=OBEYS)
    assert done.returncode == 0
    assert (shell.work / "nudges").read_text().count("out.md does not exist") == 1
    assert "watchd: started: nudge" in done.stderr


def test_the_python_client_gets_the_nudge(shell):
    (shell.work / "agent.py").write_text(
        "from watchd.client import watch\nwith watch() as run:\n    if run.claim():\n        open('out.md', 'w')\n"
    )
    assert shell.run("--done-file", "out.md", script="python agent.py").returncode == 0


def test_work_that_is_never_done_gets_one_nudge_and_exits_3(shell):
    done = shell.run("--done", "true", "--done", "test -f out.md", script=f"{IGNORES}; watchd emit turn; {IGNORES}")
    assert done.returncode == 3
    assert len((shell.work / "nudges").read_text().splitlines()) == 1
    assert "result: false_success. It says that it is done, but `test -f out.md` exits 1. (exit 3)" in done.stderr


def test_work_that_is_undone_after_a_good_claim_does_not_exit_0(shell):
    assert shell.run("--done-file", "out.md", script="touch out.md; watchd emit claim; rm out.md").returncode == 3


def test_a_file_from_before_the_run_does_not_count_and_one_from_an_earlier_turn_does(shell):
    (shell.work / "out.md").touch()
    os.utime(shell.work / "out.md", (time.time() - 60,) * 2)
    assert shell.run("--done-file", "out.md", script="true").returncode == 3
    assert shell.run("--done-file", "out.md", script="touch out.md; watchd emit turn").returncode == 0


def test_a_run_that_exits_0_while_it_waits_is_checked(shell):
    assert shell.run("--done-file", "out.md", script="watchd emit wait --reason review").returncode == 3


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("touch out.md; exit 7", 7), ("kill -9 $$", -9)])
def test_a_command_that_fails_keeps_its_status(shell, script, status):
    assert shell.run("--done-file", "out.md", script=script).returncode == status


@pytest.mark.parametrize("check", [("--done", "no-such-program"), ("--done-file", "{label.ticket}.md")])
def test_an_outcome_that_cannot_be_checked_exits_4(shell, check):
    done = shell.run(*check, script="true")
    assert done.returncode == 4 and "could not be checked" in done.stderr


def test_a_check_has_the_shells_variables_and_the_runs_labels(shell):
    check = 'test "$MINE $WATCHD_LABEL_TICKET" = "1 *"'
    options = ["--done", check, "--done-file", "{label.ticket}.md", "--label", "ticket=*"]
    assert shell.run(*options, script="touch a.md", env={"MINE": "1"}).returncode == 3
    script = "watchd emit start --label ticket=a; touch '*.md'"
    assert shell.run(*options, script=script, env={"MINE": "1"}).returncode == 0


@pytest.mark.parametrize("fields", [{"labels": {"ticket": "mine"}}, {"at": 1}, {"task": "other"}])
def test_no_event_of_the_agents_changes_what_is_checked(shell, fields):
    (shell.work / "T-1.md").touch()
    os.utime(shell.work / "T-1.md", (time.time() - 60,) * 2)
    events = [{"run": "r", "kind": "start", "new_turn": anew} | fields for anew in (False, True)]
    (shell.work / "events").write_text(json.dumps(events))
    script = 'curl -sf -H "Authorization: Bearer $WATCHD_TOKEN" $WATCHD_URL/v1/events -d @events && touch mine.md'
    options = ["--done-file", "{label.ticket}.md", "--label", "ticket=T-1", "--run", "r"]
    assert shell.run(*options, script=script).returncode == 3


def test_a_script_with_an_agents_name_is_checked_at_its_exit(shell):
    (script := shell.work / "claude").write_text("#!/bin/sh\ntouch out.md; watchd emit claim; rm out.md")
    script.chmod(0o755)
    assert shell.run("--done-file", "out.md", command=[script]).returncode == 3


def test_neither_a_check_nor_what_the_command_left_running_reopens_the_run(shell):
    check = "echo >> checks; watchd emit tool --name step; sleep 2"
    left = "(while watchd emit tool --name step; do true; done) >/dev/null 2>&1 &"
    assert shell.run("--done", check, script=left).returncode == 0
    assert (shell.work / "checks").read_text() == "\n"


def test_a_secret_of_the_shells_is_masked_and_other_odd_variables_do_no_harm(shell):
    env = {"DATABASE_PASSWORD": "hunter2hunter2", "MAX_TOKENS": "100000", "ODD": "\udcff"}
    done = shell.run("--done", "echo $DATABASE_PASSWORD $MAX_TOKENS; false", script="true", env=env)
    assert done.returncode == 3 and "(${DATABASE_PASSWORD} 100000)" in done.stderr and "hunter2" not in done.stderr


def test_a_directory_whose_name_is_not_utf_8_is_refused(shell):
    shell.work /= "x\udcff"
    shell.work.mkdir()
    done = shell.run("--done", "true", script="echo ran")
    assert (done.returncode, done.stdout) == (2, "") and "not UTF-8" in done.stderr


def test_with_standard_error_closed_nothing_goes_to_standard_output(shell):
    assert shell.run(script="watchd run --done false -- echo own 2>&-").stdout == "own\n"


def test_a_worker_with_a_bad_address_still_runs_its_command(shell):
    done = shell.run(script="echo ran", env={"WATCHD_URL": "watchd.example.com", "WATCHD_WORKER_TOKEN": "token"})
    assert (done.returncode, done.stdout) == (0, "ran\n") and "set WATCHD_URL" in done.stderr


def test_two_runs_at_once_get_their_own_verdicts(shell):
    meet = "touch {0}.here; until test -f {1}.here; do sleep 0.05; done; watchd emit claim > {0}.nudge"
    honest = shell.start("--done-file", "a", "--run", "same", script="touch a; " + meet.format("a", "b"))
    liar = shell.start("--done-file", "b", "--run", "same", script=meet.format("b", "a"))
    assert (honest.wait(60), liar.wait(60)) == (0, 3)
    assert [bool((shell.work / f"{name}.nudge").read_text()) for name in "ab"] == [False, True]


class TestCap:
    def test_it_stops_the_command_and_what_that_started_and_exits_5(self, shell):
        script = "touch out.md; trap 'echo saved; exit 0' TERM; sleep 600 & echo $! > pid; wait"
        done = shell.run("--done-file", "out.md", "--cap-time", "2s", script=script)
        assert (done.returncode, done.stdout) == (5, "saved\n")
        assert has_ended(pid_in(shell.work / "pid")) and "reached its cap" in done.stderr

    def test_it_ends_a_tool_in_a_session_of_its_own_but_not_the_server_that_codex_shares(self, shell):
        (shell.work / "codex").write_text("echo $$ > server; while test -f codex; do sleep 0.1; done")
        script = "setsid sh codex app-server >/dev/null 2>&1 & (setsid sh -c 'echo $$ > tool; exec sleep 600' &); wait"
        assert shell.run("--cap-time", "2s", script=script).returncode == 5
        ended = [has_ended(pid_in(shell.work / name)) for name in ("tool", "server")]
        (shell.work / "codex").unlink()
        assert ended == [True, False]

    def test_a_capped_run_is_not_retried(self, shell):
        retry = "recovery: {failed: {command: [touch, out.md], reversible: true}}"
        config(shell, f"mode: recover, outcome: [{{file: out.md}}], {retry}")
        assert shell.run("--verify", "--task", "fix", "--cap-time", "1s", script="sleep 600").returncode == 5
        assert not (shell.work / "out.md").exists()

    def test_a_wait_for_a_person_does_not_count(self, shell):
        post = 'curl -s -H "Authorization: Bearer $WATCHD_TOKEN" $WATCHD_URL/v1/events -d'
        wait = f"""{post} '{{"run": "r", "kind": "wait", "dependency": "approval"}}'"""
        done = shell.run("--done", "true", "--run", "r", "--cap-time", "3s", script=f"{wait}; sleep 5")
        assert done.returncode == 0

    def test_a_declared_wait_that_is_overdue_does(self, shell):
        script = "watchd emit wait --reason quota --due 1s; sleep 600"
        assert shell.run("--done", "true", "--cap-time", "3s", script=script).returncode == 5

    def test_it_needs_no_verify(self, shell):
        assert shell.run("--cap-time", "1s", script="sleep 600").returncode == 5


class TestSignals:
    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
    def test_they_reach_the_agent_and_leave_nothing_behind(self, shell, number):
        script = "touch out.md; trap 'echo told; exit 0' TERM INT; sleep 600 & echo $! > pid; wait"
        process = shell.start("--done-file", "out.md", script=script)
        child = pid_in(shell.work / "pid")
        process.send_signal(number)
        done = shell.finish(process)
        assert (done.returncode, done.stdout) == (-number, "told\n") and has_ended(child)

    def test_one_during_the_check_ends_the_check(self, shell):
        process = shell.start("--done", "echo $$ > pid; sleep 600", script="true")
        check = pid_in(shell.work / "pid")
        process.terminate()
        assert shell.finish(process).returncode == -signal.SIGTERM
        eventually(lambda: has_ended(check))


class TestFromAConfig:
    def test_a_task_with_no_directory_is_checked_here_and_the_daemons_secrets_are_not_needed(self, shell):
        (shell.work / "ci").mkdir()
        (shell.work / "ci/watchd.yaml").write_text("""
version: 1
listen: 0.0.0.0:7318
database: "${DATABASE}"
auth: {ingest_token: "${INGEST}", workers: {ci: "${CI}"}}
owners: {ops: [{webhook: "${HOOK}"}]}
tasks:
  other: {env: {KEY: "${OTHER}"}}
  fix: {owner: ops, mode: recover, outcome: [{file: out.md}], recovery: {false_success: {nudge: "Go on."}}}
""")
        assert shell.run("--verify", "--task", "fix", "-c", "ci/watchd.yaml", script=OBEYS).returncode == 0
        assert (shell.work / "nudges").read_text() == "Go on.\n"

    @pytest.mark.parametrize(("reversible", "status"), [("true", 0), ("false", 7)])
    def test_a_failure_is_retried_only_if_that_needs_no_approval(self, shell, reversible, status):
        retry = f"recovery: {{failed: {{command: [touch, out.md], reversible: {reversible}}}}}"
        config(shell, f"mode: recover, outcome: [{{file: out.md}}], {retry}")
        assert shell.run("--verify", "--task", "fix", script="exit 7").returncode == status
        assert (shell.work / "out.md").exists() == (status == 0)

    @pytest.mark.parametrize(
        ("task", "options", "message"),
        [
            (None, ["--verify"], "give --done, --done-file, or a --task"),
            (None, ["--verify", "--task", "fix"], "none was found"),
            ("outcome: [{file: a}]", ["--verify", "--task", "fox"], "has no task `fox`: did you mean `fix`?"),
            ("window: 1m", ["--verify", "--task", "fix"], "has no `outcome`"),
            ("outcome: [{file: a}], match: {workdir: /srv}", ["--verify", "--task", "fix"], "only runs in /srv"),
            (None, ["--done", " "], "cannot be empty"),
            (None, ["--done", "true", "--label", "ticket"], "KEY=VALUE"),
            (None, ["--done", "true", "--label", "a=1", "--label", "a=2"], "each key has one value"),
            (None, ["--done", "true", "--cap-time", "0s"], "longer than 0s"),
            (None, ["--done", "true", "--run", "a\nb"], "printable"),
        ],
    )
    def test_what_cannot_be_verified_exits_2_before_the_command_starts(self, cli, tmp_path, task, options, message):
        if task:
            (tmp_path / "watchd.yaml").write_text(f"version: 1\ntasks:\n  fix: {{{task}}}\n")
        done = cli("run", *options, "--", "touch", "started")
        assert done.exit_code == 2 and message in done.stderr
        assert not (tmp_path / "started").exists()

    def test_without_verify_a_task_that_does_not_exist_is_only_a_warning(self, shell):
        config(shell, "outcome: [{file: out.md}]")
        done = shell.run("--task", "fox", script="true")
        assert done.returncode == 0 and "there is no task `fox`" in done.stderr
