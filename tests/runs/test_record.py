"""Each part of a run's record has one owner, and each time in it says whose clock it is by."""

import dataclasses
import re
import sys
from collections import defaultdict
from typing import get_args

from tests.compatibility import history
from tests.simulation.runner import play
from watchd import orders
from watchd.runs import incident, record
from watchd.units import HostTime, SentTime

OWNERS = {
    "Identity": {"runs.identity"},
    "Turn": {"runs.lifecycle"},
    "Liveness": {"runs.liveness"},
    "Waits": {"runs.waits"},
    "Timers": {"runs.timers"},
    "Slice": {"runs.timers"},
    "OpenTool": {"runs.timers"},
    "Progress": {"runs.progress"},
    "Cost": {"runs.cost", "runs.dollars"},
    "Totals": {"runs.cost", "runs.dollars"},
    "ProgressChart": {"runs.cost"},
    "Outcome": {"runs.outcome"},
    "Handling": {"recovery", "runs.incident"},
    "Incident": {"recovery"},
    "Approval": {"recovery"},
    "Action": {"recovery"},
    "Execution": {"recovery"},
}


def classes_of(*modules):
    return {name: each for module in modules for name, each in vars(module).items() if dataclasses.is_dataclass(each)}


def test_only_its_owner_changes_a_part(timeline, monkeypatch):
    writers = defaultdict(set)

    def note_the_writer(part, name, value):
        frame = sys._getframe(1)
        if frame.f_code.co_name != "__init__" and frame.f_globals["__name__"] != "copy":
            writers[type(part).__name__].add(re.sub(r"^watchd\.|(?<=recovery)\..*", "", frame.f_globals["__name__"]))
        object.__setattr__(part, name, value)

    for name in OWNERS:
        monkeypatch.setattr(classes_of(record, incident)[name], "__setattr__", note_the_writer)
    history.play(t := timeline(history.TASK, history.MORE))
    t.wait("3m")
    for seed in range(6):
        play(seed)
    assert writers == OWNERS


def test_every_time_goes_back_with_the_clock_unless_it_is_only_shown():
    parts = classes_of(record, incident) | {"Check": orders.Check, "Reading": orders.Reading}
    plain = [
        f"{name}.{each.name}"
        for name, part in parts.items()
        for each in dataclasses.fields(part)
        if re.search(r"(^|_)(at|since|due|clock|after)$", each.name)
        and not any(kind in (each.type, *get_args(each.type)) for kind in (HostTime, SentTime))
    ]
    assert sorted(plain) == ["Approval.requested_at", "Identity.started_at", "Incident.closed_at", "Incident.opened_at"]
