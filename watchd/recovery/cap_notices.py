"""The notices of a cap that has not stopped its run."""

from watchd.recovery.notice_text import Text, with_details
from watchd.recovery.response import Response
from watchd.recovery.sending import send
from watchd.runs.cap_record import Reached


def not_enforced(response: Response, reached: Reached, why: str) -> None:
    """Past `day_usd`, each further run would say the same."""
    run, world = response.run, response.world
    if not world.is_silenced(run, response.now):
        reached.told = response.changed = True
        if reached.limit != "day_usd" or _is_first_in_a_day(response, why):
            text = Text("has reached its cap", f"{reached.text} {why}", "", with_details(run, ""))
            send(response, None, "cap.reached", response.task.owner, text, limit=reached.limit, stopped=False)


def cost_unknown(response: Response, why: str) -> None:
    run, kind = response.run, "cap.cost_unknown"
    if kind not in run.handling.alerted and not response.world.is_silenced(run, response.now):
        run.handling.alerted.append(kind)
        response.changed = True
        if _is_first_in_a_day(response, why):
            text = Text("has a cap that cannot see its cost", why, "", with_details(run, ""))
            send(response, None, kind, response.task.owner, text)


def _is_first_in_a_day(response: Response, text: str) -> bool:
    about = repr((response.run.task, response.task.owner, response.task.mode, text))
    return response.world.caps.is_first_in_a_day(response.world.hasher.exact(about, size=8), response.now)
