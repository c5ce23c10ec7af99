"""Which fields of a window can change with no news of the run, and so which rules must be asked again.

`verdicts/ordinary.py` and `recovery/looks.py` make sure of what is taken as known here.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Situation(NamedTuple):
    known: Mapping[str, Any]  # a rule that these refute cannot fire
    changing: frozenset[str]


AT_WORK = Situation(
    dict.fromkeys(("finished", "claimed", "idle", "retried", "missed", "repeating", "worker_gone", "node_gone"), False)
    | dict.fromkeys(("dependency", "service", "ended", "source_error", "down_reason", "loop_rule"))
    | {"reachability": "up"},
    frozenset(
        {"age_s", "contact_age_s", "since_progress_s", "progress_delta", "step", "cycle", "tool_calls", "model_calls"}
        | {"tokens", "cost_usd", "cost_per_progress", "idle_cost_usd", "turn_cost_usd"}
    ),
)
FINISHED = Situation(
    {"finished": True, "dependency": None, "service": None},
    frozenset({"contact_age_s", "reachability", "down_reason", "in_startup", "progress_since_down"}),
)

# The quantities in these change all the time, but `verdict_holds` sees when the answers do.
_COMPARISONS = (
    "(?:progress_delta|idle_cost_usd|turn_cost_usd) [!=]= null",
    "progress_delta (?:>|<=) 0",
    "(?:age_s|since_progress_s) (?:<|>=) window_s",
    "idle_cost_usd (?:>|<=) max_idle_cost_usd",
    "turn_cost_usd (?:>|<=) budget_usd",
)
# Only as a whole term: `2 * age_s < window_s` is another comparison.
_WATCHED = re.compile(rf"(^|\(|&&|\|\|) (?:{'|'.join(_COMPARISONS)}) (?=$|\)|&&|\|\|)".replace(" ", r"\s*"))


def names_read(expression: str) -> frozenset[str]:
    """Every name that it may read, other than in those comparisons."""
    has_comment = "//" in expression  # a bracket in it would pass for the start of a term
    return frozenset(re.findall(r"\w+", expression if has_comment else _WATCHED.sub(r"\1", expression)))
