"""Standard Webhooks."""

import base64
import hmac

from watchd.config.channels import WebhookChannel, signing_key
from watchd.notify.outgoing import SECONDS, OutgoingNotice, UndeliveredError
from watchd.system.httpclient import Http, NoReplyError

_LONGEST_PAUSE_S = 3600


async def send(channel: WebhookChannel, outgoing: OutgoingNotice, http: Http, now: float) -> None:
    body = outgoing.json()
    headers = {"content-type": "application/json", "webhook-id": outgoing.id, "webhook-timestamp": str(int(now))}
    if channel.secret:
        digest = hmac.digest(signing_key(channel.secret), f"{outgoing.id}.{int(now)}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    try:
        reply = await http.request("POST", channel.webhook, seconds=SECONDS, headers=headers, body=body)
    except NoReplyError as error:
        raise UndeliveredError(str(error)) from None
    if not reply.ok:
        asked = reply.headers.get("retry-after", "")
        pause = min(float(asked), _LONGEST_PAUSE_S) if asked.isdecimal() else 0
        raise UndeliveredError(f"HTTP {reply.status}", final=reply.status == 410, retry_after=pause)
