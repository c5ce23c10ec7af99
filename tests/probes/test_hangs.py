"""Paths that do not answer. A patched call stands for the dead mount; `integration/faults` has a real one."""

import asyncio
import fcntl
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live import eventually
from watchd.adapter import Adapter, Batch
from watchd.config.load import load_config
from watchd.events import Event
from watchd.orders import SLOW, ActionOrder, Evidence, LookOrder, Work
from watchd.privacy.redactor import Redactor
from watchd.system import commands, paths, processes, threads
from watchd.system.commands import CannotRunError, Child, run_probe
from watchd.units import span
from watchd.worker import sources
from watchd.worker.actions import ActionRunner
from watchd.worker.admission import admit
from watchd.worker.probes import context
from watchd.worker.worker import Worker

HASHER = Redactor(b"key")


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """While it is dead, a look at it waits. `stuck` lists those that do."""
    (path := tmp_path / "mount").mkdir()
    answering, stuck = threading.Event(), []

    def waiting(real):
        def call(name, *more, **options):
            if str(name).startswith(str(path)) and not answering.is_set():
                stuck.append(name)
                answering.wait()
            return real(name, *more, **options)

        return call

    def revive():
        answering.set()
        eventually(lambda: not paths.unanswered() and not threads._calls)

    for name in ("lstat", "stat", "statvfs"):
        monkeypatch.setattr(os, name, waiting(getattr(os, name)))
    for module, name in (paths, "SLOW_S"), (paths, "HUNG_S"), (context, "_FILE_SECONDS"):
        monkeypatch.setattr(module, name, 0.5)
    answering.set()
    yield SimpleNamespace(path=path, die=answering.clear, revive=revive, stuck=stuck)
    revive()


def config_with(folder, text=""):
    (folder / "watchd.yaml").write_text(f"version: 1\n{text}")
    return load_config(folder / "watchd.yaml")


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    (top := tmp_path_factory.mktemp("links") / "a").joinpath("b").mkdir(parents=True)
    for name, target in {"up": "..", "in": "b", "b/far": top / "in", "root": "/", "lost": "none/x"}.items():
        (top / name).symlink_to(target)
    return top


@given(st.lists(st.sampled_from(["a", "b", "up", "in", "far", "root", "lost", "none", "..", ".", ""]), max_size=6))
def test_a_path_that_answers_resolves_as_the_system_has_it(links, names):
    path = "/".join([str(links), *names])
    assert paths.resolve(path) == (os.path.realpath(path), True)


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert paths.resolve(tmp_path / "loop") == (str(tmp_path / "loop"), True)


def test_a_dead_mount_keeps_one_thread_however_many_directories_lie_on_it(mount):
    mount.die()
    with ThreadPoolExecutor(20) as pool:
        found = list(pool.map(paths.resolve, [mount.path / str(number) for number in range(200)]))
    assert found == [(str(mount.path / str(number)), False) for number in range(200)]
    assert mount.stuck == [str(mount.path)]


def test_a_start_keeps_the_links_that_could_be_followed_and_holds_up_no_other(mount, tmp_path):
    (tmp_path / "link").symlink_to(mount.path)
    (tmp_path / "good/.git").mkdir(parents=True)
    (tmp_path / "good/.git/HEAD").write_text("ref: refs/heads/main")
    mount.die()
    events = [Event(run=name, kind="start", workdir=f"{tmp_path}/{name}") for name in ("link/repo", "good")]
    admit(events, HASHER, local=True)
    assert [(it.workdir, it.branch) for it in events] == [(f"{mount.path}/repo", None), (f"{tmp_path}/good", "main")]


def test_only_the_later_events_of_the_same_run_wait_for_its_directory(mount, tmp_path):
    heard = []

    async def send(evidence):
        heard.extend((event.run, event.kind) for event in evidence.events)
        return len(evidence.events), 0

    async def three_requests():
        worker = Worker(config_with(tmp_path), b"key", send, None)
        events = Event(run="a", kind="start", workdir=str(mount.path)), Event(run="a", kind="end")
        events += (Event(run="b", kind="end"),)
        await asyncio.gather(*(worker.accept(worker.adapters["native"], [each], local=True) for each in events))

    mount.die()
    asyncio.run(three_requests())
    assert heard == [("b", "end"), ("a", "start"), ("a", "end")]


def test_a_config_loads_and_a_reload_keeps_what_a_link_on_the_mount_stood_for(mount, tmp_path):
    (mount.path / "current").symlink_to("v1")
    config_with(tmp_path, "tasks: {old: {workdir: mount/current}}")
    mount.die()
    tasks = config_with(tmp_path, "tasks: {old: {workdir: mount/current}, new: {workdir: mount/new}}").catalog.tasks
    assert (tasks["old"].workdir, tasks["new"].workdir) == (mount.path / "v1", mount.path / "new")


@pytest.mark.parametrize("predicate", [{"file": "out"}, {"command": ["false"]}, {"git": "clean"}])
def test_a_check_in_a_dead_directory_is_an_error_though_another_predicate_fails(bench, mount, predicate):
    bench.work = mount.path
    mount.die()
    for _ in range(2):
        check = bench.look("outcome", outcome=[{"file": "/no/such/file"}, predicate])
        assert (check.status, check.missing, check.hung) == ("error", "the working directory does not answer", True)
    assert len(mount.stuck) == 1
    mount.revive()
    assert bench.check({"command": ["true"]}) == ("pass", None)


def test_files_on_another_mount_that_is_dead_keep_one_thread(bench, mount):
    mount.die()
    for name in "abc":
        path = f"{mount.path}/{name}"
        assert bench.check({"file": path}) == ("error", f"{path} could not be read: it does not answer")
    assert len(mount.stuck) == 1


def test_a_repeated_call_hangs_once_and_works_again_afterwards():
    answering, begun = threading.Event(), []

    async def call():
        return await threads.call("key", lambda: (begun.append(1), answering.wait())[1], 0.1)

    for _ in range(3):
        with pytest.raises(threads.HungError):
            asyncio.run(call())
    assert begun == [1]
    answering.set()
    eventually(lambda: "key" not in threads._calls)
    assert asyncio.run(threads.call("key", lambda: 7, 30)) == 7


@pytest.mark.parametrize("verb", ["start", "undo", "push"])
def test_an_action_does_not_start_in_a_dead_directory_nor_when_that_is_back(mount, tmp_path, verb):
    results, touch = [], ["touch", str(tmp_path / "acted")]

    async def send(result):
        results.append((result.status, result.detail))

    async def perform():
        work = Work(command=touch, undo=touch, directory=mount.path)
        runner = ActionRunner(config_with(tmp_path), {}, send, None)
        runner.take(ActionOrder(verb, "r1", "native", "i1", "command", work, limit_s=30))
        await asyncio.wait(runner._tasks)

    mount.die()
    asyncio.run(perform())
    mount.revive()
    assert results == [("not_started", "its working directory does not answer")]
    assert not (tmp_path / "acted").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs file leases")
def test_a_program_that_cannot_be_loaded_is_killed_before_it_runs(tmp_path, monkeypatch):
    """A lease makes `exec` wait, after every look at the path has succeeded."""
    monkeypatch.setattr(paths, "HUNG_S", 0.5)
    program, earlier = shutil.copy(shutil.which("touch"), tmp_path), signal.signal(signal.SIGIO, signal.SIG_IGN)
    children = set(psutil.Process().children())
    with open(program, "rb") as file:  # noqa: PTH123
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        with pytest.raises(CannotRunError, match="does not answer"):
            asyncio.run(Child.start([program, "acted"], tmp_path, {}))
        eventually(lambda: set(psutil.Process().children()) <= children, 10)
    signal.signal(signal.SIGIO, earlier)
    assert not (tmp_path / "acted").exists()


def test_a_command_is_not_started_after_its_date(tmp_path):
    with pytest.raises(CannotRunError, match="too late"):
        asyncio.run(Child.start(["touch", "acted"], tmp_path, {}, by=time.time() - 1))
    assert not (tmp_path / "acted").exists()


def test_a_probe_that_cannot_be_killed_is_not_started_again(tmp_path, monkeypatch):
    command = ["sh", "-c", "test -e quick || exec sleep 60"]
    with pytest.raises(CannotRunError, match="did not finish"):
        asyncio.run(run_probe(command, tmp_path, {}, 0.1))
    (tmp_path / "quick").touch()
    with monkeypatch.context() as patch:
        patch.setattr(commands, "is_running", lambda _: True)
        with pytest.raises(CannotRunError, match="still hangs"):
            asyncio.run(run_probe(command, tmp_path, {}, 30))
    assert asyncio.run(run_probe(command, tmp_path, {}, 30))[0] == 0


class Source(Adapter):
    def __init__(self, name):
        super().__init__(name, None, HASHER)
        self.answering, self.polls = threading.Event(), 0

    def poll(self, cursors, now):
        self.polls += 1
        self.answering.wait()
        return Batch([Event(run=self.name, kind="heartbeat")])


def test_a_source_that_hangs_holds_up_only_its_own_runs_and_processes(monkeypatch):
    monkeypatch.setattr(sources, "LONGEST_GAP_S", 0.3)
    monkeypatch.setattr(processes, "state_of", lambda *_: "gone")
    adapters, sent = {name: Source(name) for name in ("hung", "good")}, []
    order = LookOrder([("hung", 1, 1.0), ("good", 2, 1.0)], {name: {} for name in adapters})

    async def send(result):
        sent.append(result)
        return 0, 0

    def look():
        sent.clear()
        asyncio.run(reader.look(order, HASHER))
        found = [it for result in sent for it in ([result] if isinstance(result, Evidence) else result.sources)]
        errors = {it.sender.runtime: it.errors[""] for it in found if "" in it.errors}
        gone = {run for result in sent for run, _, _ in getattr(result, "processes", ())}
        return {event.run for it in found for event in it.events}, errors, gone

    reader = sources.SourceReader(adapters, send)
    for name, pid, _ in order.processes:
        reader.note(name, [Event(run=name, kind="start", pid=pid)])
    adapters["good"].answering.set()
    assert look() == ({"good"}, {"hung": SLOW}, {"good"})
    order = replace(order, cursors=None)
    with monkeypatch.context() as patch:
        patch.setattr(sources, "_POLL_S", 0.2)
        assert look() == ({"good"}, {"hung": f"it has not answered for {span(0.2)}"}, {"good", "hung"})
    assert adapters["hung"].polls == 1
    adapters["hung"].answering.set()
    eventually(lambda: look() == ({"good", "hung"}, {}, {"good", "hung"}))
