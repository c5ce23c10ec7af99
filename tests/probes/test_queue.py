"""The commands of one task in one directory run one at a time, and claims that wait together share one."""

import asyncio
import subprocess
import time
from dataclasses import replace

import pytest
import yaml

from watchd.config.load import load_config
from watchd.orders import ProbeOrder, RunningProbe
from watchd.worker.probes.command_queue import Command, CommandQueue
from watchd.worker.probes.dispatch import Prober

# It fails beside a copy of itself.
CHECK = "mkdir lock || exit 1; echo $$ >> calls; sleep 0.2; rmdir lock"


class Checks:
    def __init__(self, folder, predicate, **task):
        keys = {"workdir": str(folder), "outcome": [predicate]} | task
        (folder / "watchd.yaml").write_text(yaml.safe_dump({"version": 1, "tasks": {"job": keys}}))
        self.folder, self.config, self.queue = folder, load_config(folder / "watchd.yaml"), CommandQueue()
        self._prober = Prober(None, self.queue)

    async def look(self, run, probe="outcome", **changes):
        version = self.config.catalog.tasks["job"].version_for(probe)
        order = ProbeOrder(probe, run, "job", version, self.folder, time.time(), 0, 0, urgent=True)
        return (await self._prober.probe(replace(order, **changes), self.config)).found

    def together(self, runs):
        async def all_of_them():
            return [each.status for each in await asyncio.gather(*map(self.look, runs))]

        return asyncio.run(all_of_them())

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split() if (self.folder / "calls").exists() else []

    async def until_called(self):
        while not self.calls:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def test_claims_that_wait_together_share_one_check(tmp_path):
    checks = Checks(tmp_path, {"command": ["sh", "-c", CHECK]})
    assert checks.together(map(str, range(40))) == ["pass"] * 40
    assert len(checks.calls) <= 3


def test_a_claim_does_not_share_a_check_that_began_before_it(tmp_path):
    checks = Checks(tmp_path, {"command": ["sh", "-c", f"test -f out; status=$?; {CHECK}; exit $status"]})

    async def story():
        early = asyncio.create_task(checks.look("early"))
        await checks.until_called()
        (tmp_path / "out").touch()
        return (await checks.look("late")).status, (await early).status

    assert asyncio.run(story()) == ("pass", "fail")


@pytest.mark.parametrize(
    "command", [["sh", "-c", "test -f $WATCHD_RUN"], ["sh", "check.sh"], ["sh", "-c", "sh check.sh"]]
)
def test_a_check_that_reads_the_runs_id_is_made_for_each_run(tmp_path, command):
    (tmp_path / "check.sh").write_text('test -f "$WATCHD_RUN"')
    for name in "ac":
        (tmp_path / name).touch()
    assert Checks(tmp_path, {"command": command}).together("abcd") == ["pass", "fail", "pass", "fail"]


def test_a_judge_is_asked_for_each_claim(tmp_path):
    checks = Checks(tmp_path, {"judge": ["sh", "-c", CHECK + """; echo '{"pass": true, "confidence": 1}'"""]})
    assert (checks.together("abc"), len(checks.calls)) == (["pass"] * 3, 3)


def test_a_progress_command_does_not_run_beside_a_check(tmp_path):
    checks = Checks(tmp_path, {"command": ["sh", "-c", CHECK]}, progress={"command": ["sh", "-c", f"{CHECK}; echo 7"]})

    async def story():
        return await asyncio.gather(checks.look("a"), checks.look("b", "progress"))

    check, reading = asyncio.run(story())
    assert (check.status, reading.value) == ("pass", 7)


def test_a_fresh_claim_goes_before_re_checks(tmp_path):
    checks = Checks(tmp_path, {"command": ["sh", "-c", "echo $WATCHD_RUN >> calls; sleep 0.3"]})

    async def story():
        again = asyncio.gather(*(checks.look(run, urgent=False) for run in "abcd"))
        await checks.until_called()
        await asyncio.gather(checks.look("fresh"), again)

    asyncio.run(story())
    assert checks.calls.index("fresh") < 3


def test_a_check_that_a_crash_left_running_is_ended_at_its_timeout_before_the_next_begins(tmp_path):
    with subprocess.Popen(["sleep", "60"], env={"WATCHD_PROBE": str(tmp_path)}, start_new_session=True) as left:
        checks = Checks(tmp_path, {"command": ["sh", "-c", f"! grep -qs '(sleep) S' /proc/{left.pid}/stat"]})

        async def story():
            checks.queue.adopt([RunningProbe("job", str(tmp_path), str(tmp_path), 0.5)])
            return await checks.look("r1")

        assert (asyncio.run(story()).status, left.wait(5)) == ("pass", -15)


def test_the_check_of_another_watchd_is_left_alone(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"WATCHD_PROBE": "other"}) as stranger:
        checks = Checks(tmp_path, {"command": ["true"]})

        async def story():
            checks.queue.adopt([RunningProbe("job", str(tmp_path), str(tmp_path), 0)])
            return await checks.look("r1")

        assert (asyncio.run(story()).status, stranger.poll()) == ("pass", None)


def test_a_command_is_on_record_from_before_its_start_until_its_end(tmp_path):
    records = []

    async def send(running):
        await asyncio.sleep(0.05)
        records.append(([each.mark for each in running.commands], (tmp_path / "mark").exists()))

    async def story():
        await CommandQueue(send).run("job", tmp_path, Command(["sh", "-c", "echo $WATCHD_PROBE > mark"], {}, 5, 1, 1))
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(story())
    assert records == [((tmp_path / "mark").read_text().split(), False), ([], True)]


def together_with(checks, name, values):
    async def all_of_them():
        looks = (checks.look(f"r{number}", values={name: value}) for number, value in enumerate(values))
        return [each.status for each in await asyncio.gather(*looks)]

    return asyncio.run(all_of_them())


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("label.id", ["test", "-f", "{label.id}"]),
        ("label.id", ["sh", "-c", "test -f $WATCHD_LABEL_ID"]),
        ("label.id", ["sh", "check.sh"]),
        ("branch", ["sh", "-c", "test -f $WATCHD_BRANCH"]),
    ],
)
def test_runs_that_differ_in_a_value_that_the_check_reads_never_share_it(tmp_path, name, command):
    (tmp_path / "check.sh").write_text('test -f "$WATCHD_LABEL_ID"')
    (tmp_path / "a").touch()
    assert together_with(Checks(tmp_path, {"command": command}), name, "abababab") == ["pass", "fail"] * 4


@pytest.mark.parametrize(
    ("name", "value", "reads"),
    [("label.id", "T-{}", ""), ("date", "2027-01-{:02}T00:00:00+00:00", ""), ("label.id", "same", "$WATCHD_LABEL_ID")],
)
def test_runs_share_a_check_that_reads_nothing_in_which_they_differ(tmp_path, name, value, reads):
    checks = Checks(tmp_path, {"command": ["sh", "-c", f": {reads}; {CHECK}"]})
    assert together_with(checks, name, map(value.format, range(1, 21))) == ["pass"] * 20
    assert len(checks.calls) <= 3


def test_a_shared_check_gets_only_the_variables_on_which_its_runs_agree(tmp_path):
    async def story():
        queue, envs = CommandQueue(), ({"WATCHD_LABEL_ID": each, "WATCHD_LABEL_TEAM": "docs"} for each in "ab")
        commands = (Command(["env"], env, 5, True, True, ("WATCHD_LABEL",)) for env in envs)
        return await asyncio.gather(*(queue.run("job", tmp_path, each) for each in commands))

    lines = asyncio.run(story())[0][1].stdout_bytes.decode().splitlines()
    assert [line for line in lines if line.startswith("WATCHD_LABEL")] == ["WATCHD_LABEL_TEAM=docs"]
