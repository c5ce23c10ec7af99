"""`watchd run` with checks on this host. One engine judges the run: the daemon if it can check here, else its own."""

import contextlib
import json
import os
import socket
import tempfile
import threading
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from watchd.adapter import Endpoint
from watchd.config.load import Config
from watchd.errors import BadInputError
from watchd.link import credentials
from watchd.link.daemon_client import LinkError
from watchd.runs import pricing
from watchd.tasks.offers import TypedTask
from watchd.tasks.recovery import Recovery
from watchd.wire import RunStatus
from watchd.worker.can_check import ELSEWHERE, Question, inode_of
from watchd.wrapper import account, hosting
from watchd.wrapper.account import say
from watchd.wrapper.job import Job
from watchd.wrapper.judge import Judge, ask
from watchd.wrapper.watching import Ending, watch

Where = Literal["daemon", "worker", "here"]

_NO_APPROVER = "The action needs approval, and there is no daemon to ask. If it is safe, mark it `reversible: true`."
_COARSE_S = 2  # the system knows a process's start only to about a second


@dataclass(frozen=True)
class Checked:
    job: Job
    config: Config
    daemon: Endpoint
    worker_token: str | None = None

    def run(self) -> int:
        """The exit status, which is negative for a signal."""
        try:
            temporary = tempfile.TemporaryDirectory(prefix="watchd-run-", ignore_cleanup_errors=True)
        except OSError as error:
            raise BadInputError(f"watchd needs a temporary folder ({error.strerror}): set TMPDIR") from None
        with temporary as name:
            folder = Path(name)
            with contextlib.ExitStack() as stack:
                where, endpoint = self._choose(stack, folder)
                ending, verdict = self._watch(where, endpoint, folder)
            if ending.stopped_by:
                return ending.status or -ending.stopped_by  # unverified work never exits 0
            if not self.job.verify:
                return account.CAPPED if ending.capped else ending.status
            if where == "daemon" and verdict and not self._is_of_this_job(verdict):
                verdict = None
            has_verdict = verdict and verdict.state in ("complete", "false_success", "uncertain")
            if not (has_verdict or where == "here" or ending.status or ending.capped):
                say("the daemon has given no verdict on this execution, so the outcome is checked here")
                verdict = self._check_afterwards(ending, folder)
        status = account.CAPPED if ending.capped else account.exit_status(ending.status, verdict)
        account.tell(self.config, self.job.task or "", verdict, status)
        return status

    def _is_of_this_job(self, verdict: RunStatus) -> bool:
        """Another job may have begun under the same id, and the agent can send the daemon any event."""
        # The date may have stepped back, and the monotonic clock stands still while the host sleeps.
        age_s = max(time.time() - self.job.began_at, time.monotonic() - self.job.began_monotonic)
        return os.getpid() in verdict.pids and verdict.age_s < age_s + _COARSE_S

    def _choose(self, stack: contextlib.ExitStack, folder: Path) -> tuple[Where, Endpoint]:
        if self.worker_token:
            try:
                daemon = Endpoint(credentials.checked_url(self.daemon.url), self.worker_token)
                if warning := credentials.warning(daemon.url):
                    say(warning)
                worker = hosting.worker(self.job, self.config, folder, daemon)
                return "worker", stack.enter_context(worker)
            except (LinkError, BadInputError) as error:
                say(f"{error}. The daemon will not hear of this run")
        elif self._can_the_daemon_check() if self.job.verify else self._can_the_daemon_count():
            return "daemon", self.daemon
        if (task := self.config.catalog.tasks.get(self.job.task or "")) and task.cap and task.cap.day_usd:
            say("no daemon judges this run, so other runs do not count toward its `day_usd`, nor it toward theirs")
        config = self.config if self.job.verify else self._without_actions()
        return "here", stack.enter_context(hosting.own_engine(self.job, config, folder))

    def _can_the_daemon_check(self) -> bool:
        name, about = self.job.task or "", self.job.description()
        if isinstance(task := self.config.catalog.tasks[name], TypedTask):
            return False
        where = about["host"], about["workdir"], self.job.labels, inode_of(task.workdir or Path.cwd())
        answer = ask(self.daemon, "/v1/can-check", asdict(Question(name, task.outcome_version, *where)), seconds=2)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if (why := json.loads(answer or "")["why_not"]) is None:
                return True
            say(f"the daemon cannot check this run ({why}), so it is judged here, and the daemon will not hear of it")
        return False

    def _can_the_daemon_count(self) -> bool:
        """For `--cap-usd`. An agent's tokens are in files on this host."""
        answer = ask(self.daemon, "/v1/can-check", asdict(Question("", host=socket.gethostname())), seconds=2)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if json.loads(answer or "")["why_not"] != ELSEWHERE or not self.job.is_an_agent:
                return True
            say(f"the daemon cannot see this run's cost ({ELSEWHERE}), so it is counted here, and not reported")
        return False

    def _watch(self, where: Where, endpoint: Endpoint, folder: Path) -> tuple[Ending, RunStatus | None]:
        told: list[str] = []

        def waits_for_approval(status: RunStatus) -> bool:
            """A worker must stay, or what is approved could not run. The daemon can see to it alone."""
            if where == "worker" and status.steps[-1:] != told:
                told[:] = status.steps[-1:]
                say(f"waiting for a person. {''.join(told)}")
            return where == "worker"

        task = self.config.catalog.tasks.get(self.job.task or "", self.config.catalog.defaults)
        if where == "here" and self.job.is_an_agent:  # or its first model call would hold up a hook
            threading.Thread(target=pricing.load, daemon=True).start()
        with contextlib.closing(Judge(endpoint, self.job)) as judge:
            ending = watch(self.job, judge, folder, apart=where != "daemon", hold_s=max(task.hold, 60))
            if ending.status == 0 and self.job.verify and not ending.capped:
                self._claim_anew(judge)
            if not judge.end(ending.event) or ending.stopped_by or (where != "worker" and not self.job.verify):
                return ending, None
            verdict = judge.last_word(ending.event, waits_for_approval)
        if verdict and where == "here" and verdict.doing:  # nobody can be asked for that approval
            verdict = replace(verdict, steps=[*verdict.steps[:-1], _NO_APPROVER])
        return ending, verdict

    def _claim_anew(self, judge: Judge) -> None:
        """Exit 0 says that the work is done now, whatever the run was waiting for, and whatever passed earlier."""
        # A headless agent exits right after its last stop, so the check of that stop is not repeated.
        again = not self.job.is_an_agent or ((status := judge.status()) and status.waits_for_person)
        judge.reporter.send("resume")
        if again:
            judge.reporter.send("tool_start", name="exit")

    def _check_afterwards(self, ending: Ending, folder: Path) -> RunStatus | None:
        """It takes no action, as the daemon may have taken one."""
        engine = hosting.own_engine(self.job, self._without_actions(), folder)
        with engine as endpoint, contextlib.closing(Judge(endpoint, self.job)) as judge:
            judge.reporter.send("start", **self.job.description(), at=self.job.began_at)
            verdict = judge.last_word(ending.event, lambda _: False) if judge.end(ending.event) else None
        return replace(verdict, steps=[]) if verdict else None

    def _without_actions(self) -> Config:
        tasks = {name: it.but(recovery=Recovery()) for name, it in self.config.catalog.tasks.items()}
        defaults = self.config.catalog.defaults.but(recovery=Recovery())
        return replace(self.config, catalog=replace(self.config.catalog, tasks=tasks, defaults=defaults))
