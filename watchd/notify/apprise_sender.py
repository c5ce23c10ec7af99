"""Sends a notice to the targets of an Apprise address that do not have it yet."""

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyType

from watchd.notify.apprise_mail import watch_mail
from watchd.notify.apprise_receipts import RECEIPTS, Receipts
from watchd.notify.apprise_requests import watch_requests
from watchd.notify.apprise_text import message_for
from watchd.notify.errors import UndeliveredError
from watchd.recovery.response import Notice
from watchd.tasks.recovery import FAILING

_FAILURES = *(f"run.{state}" for state in FAILING), "incident.escalated", "cap.reached", "worker.gone", "node.gone"
# The rest, such as alerts, approvals, reminders and digests, are warnings.
_TONES = dict.fromkeys(_FAILURES, NotifyType.FAILURE) | {
    "incident.resolved": NotifyType.SUCCESS,
    "report": NotifyType.INFO,
    "test": NotifyType.INFO,
}
_NOT_ACCEPTED = "the service did not accept it: try the address with `apprise -vv -b test`"


def send_through_apprise(url: str, notice: Notice, reached: str | None, seconds: float) -> UndeliveredError | None:
    """It blocks, and needs a thread of its own.

    The error is not raised: its traceback would carry the plugin out of the thread, and some log out as they are freed.
    """
    service = _service_at(url, seconds)
    message = message_for(service, notice.data)
    receipts = Receipts(service, message["body"], reached)
    vars(service).update(is_delivered=receipts.is_delivered, mark_delivered=receipts.mark_delivered)
    RECEIPTS.set(receipts)
    watch_requests()
    watch_mail()

    def notify() -> bool:
        return bool(Apprise(service).notify(**message, notify_type=_TONES.get(notice.type, NotifyType.WARNING)))

    # Apprise calls a missing answer a failure. A second call leaves that target out, and so shows whether any is left.
    if not (notify() or (receipts.any_unanswered and not receipts.failures and notify())):
        return _failure(receipts)
    if receipts.any_unanswered:
        why = "the service did not answer in time; the notice may have arrived, so it is not sent again"
        return UndeliveredError(why, final=True, reached=receipts.reached)
    return None


def _service_at(url: str, seconds: float) -> NotifyBase:
    # With a time limit of its own, Apprise would send from a shared pool, and report failure while it still does.
    service = Apprise.instantiate(url, asset=AppriseAsset(service_timeout=0))
    assert service, "the config has checked it"
    for limit in ("socket_connect_timeout", "socket_read_timeout"):
        if limit not in vars(service):  # as it is if the address has `cto` or `rto`
            setattr(service, limit, max(seconds, getattr(service, limit)))
    return service


def _failure(receipts: Receipts) -> UndeliveredError:
    """An answer may be about one target only, so none ends the channel, and any that has the notice keeps it open."""
    last = receipts.failures[-1] if receipts.failures else UndeliveredError(_NOT_ACCEPTED)
    pauses = [each.retry_after for each in receipts.failures if each.retry_after is not None]
    if reached := receipts.reached:
        pauses = list(filter(None, pauses))
    return UndeliveredError(
        f"only part was delivered: {last}" if reached else str(last),
        refused=(last.refused or bool(reached)) and not pauses,
        retry_after=max(pauses, default=None),
        reached=reached,
        needs_setup=last.needs_setup,
    )
