"""Keeps track of e-mail for each recipient. Apprise would send a message again to all if one `cc` were refused."""

import smtplib
from typing import Any

from apprise.plugins.email import base
from apprise.plugins.email.smtp import AppriseSMTPController

from watchd.notify.apprise_receipts import RECEIPTS, timed_out_in
from watchd.notify.errors import UndeliveredError


class _Controller(AppriseSMTPController):
    _socket: Any  # a connected smtplib.SMTP

    def sendmail(self, from_addr: str, to_addrs: list[str], message: str) -> bool:
        receipts = RECEIPTS.get()
        recipients = [each for each in to_addrs if not receipts.is_delivered(("mail", each))]
        receipts.note_request()
        try:
            refused = self._socket.sendmail(from_addr, recipients, message) if recipients else {}
        except smtplib.SMTPRecipientsRefused as error:
            refused = error.recipients
            recipients = []
        except OSError as error:
            if timed_out_in("data", error):
                receipts.note_no_answer()
            elif isinstance(error, smtplib.SMTPResponseException):
                why = f"the mail server refused it (SMTP {error.smtp_code})"
                receipts.failures.append(UndeliveredError(why, refused=isinstance(error, smtplib.SMTPDataError)))
            return False
        for each in set(recipients) - set(refused):
            receipts.mark_delivered(("mail", each))
        for code, _ in refused.values():
            receipts.failures.append(UndeliveredError(f"the mail server refused a recipient (SMTP {code})"))
        return not refused


def watch_mail() -> None:
    base.AppriseSMTPController = _Controller  # type: ignore[attr-defined]
