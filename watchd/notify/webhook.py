"""Standard Webhooks."""

import base64
import hmac

from watchd.config.channels import WebhookChannel, signing_key
from watchd.notify.outgoing import SECONDS, UndeliveredError, as_json
from watchd.recovery.response import Notice
from watchd.system.httpclient import Http, NoReplyError

_LONGEST_PAUSE_S = 3600


async def send(channel: WebhookChannel, notice: Notice, http: Http, now: float) -> None:
    body = as_json(notice)
    headers = {"content-type": "application/json", "webhook-id": notice.id, "webhook-timestamp": str(int(now))}
    if channel.secret:
        digest = hmac.digest(signing_key(channel.secret), f"{notice.id}.{int(now)}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    try:
        reply = await http.request("POST", channel.webhook, seconds=SECONDS, headers=headers, body=body)
    except NoReplyError as error:
        raise UndeliveredError(str(error)) from None
    if not reply.ok:
        asked = reply.headers.get("retry-after", "")
        pause = min(float(asked), _LONGEST_PAUSE_S) if asked.isdecimal() else 0
        raise UndeliveredError(f"HTTP {reply.status}", final=reply.status == 410, retry_after=pause)
