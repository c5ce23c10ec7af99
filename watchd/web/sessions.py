"""Who is at the browser. A cookie is signed over their token, and has the rights that this token has now."""

import hmac
import secrets
import time
from dataclasses import dataclass
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from watchd.daemon.service import Daemon
from watchd.engine import signed_out
from watchd.engine.engine import Engine
from watchd.web.access import Access, Person

_LIFETIME_S = 7 * 86400
_JUST_SENT = "watchd-sent"


@dataclass(frozen=True)
class Visitor:
    name: str
    is_operator: bool  # if not, a viewer
    signed_in: bool
    form_token: str  # every form carries it, and another site cannot know it
    seen: int  # how far the operators' log had come before the page was drawn; every form carries this too
    has_just_sent: bool  # a form, so a second tap may be on its way


class Sessions:
    def __init__(self, access: Access, daemon: Daemon) -> None:
        self._access, self._daemon = access, daemon
        # Cookies are shared by all ports of a host, and each daemon needs its own.
        self._cookie = f"watchd-{self._sign('cookie')[:6]}"

    async def visitor(self, request: Request) -> Visitor | None:
        sent = _JUST_SENT in request.cookies
        if self._access.is_open:
            name = self._access.operator(request)
            seen = await self._daemon.queue.read(lambda engine: engine.store.operator_log.position())
            return Visitor(name, True, False, self._sign("form"), seen, sent)
        cookie = request.cookies.get(self._cookie, "")
        if (person := self._holder(cookie)) is None:
            return None

        def unless_signed_out(engine: Engine) -> Visitor | None:
            if signed_out.has(engine, self._id_of(cookie)):
                return None
            seen = engine.store.operator_log.position()
            return Visitor(person.name, person.is_operator, True, self._sign(f"form {cookie}"), seen, sent)

        return await self._daemon.queue.read(unless_signed_out)

    def sign_in(self, request: Request, token: str, response: Response) -> bool:
        if not self._access.may_sign_in(token):
            return False
        value = self._value(f"{int(time.time() + _LIFETIME_S)}.{secrets.token_hex(8)}", token)
        # Lax, so that the link in a notice opens signed in.
        secure = self._is_over_tls(request)
        response.set_cookie(self._cookie, value, _LIFETIME_S, secure=secure, httponly=True, samesite="lax")
        return True

    async def sign_out(self, request: Request, response: Response) -> None:
        if self._holder(cookie := request.cookies.get(self._cookie, "")):
            expires_at = float(cookie.partition(".")[0])
            await self._daemon.queue.do(partial(signed_out.add, session=self._id_of(cookie), expires_at=expires_at))
        response.delete_cookie(self._cookie)

    def _is_over_tls(self, request: Request) -> bool:
        """Only the browser knows for sure. It would drop a Secure cookie that came over plain HTTP."""
        if (origin := request.headers.get("origin", "")).startswith(("http://", "https://")):
            return origin.startswith("https://")
        forwarded = request.headers.get("x-forwarded-proto", "").lower().startswith("https")
        return forwarded or self._daemon.config.settings.link_url.lower().startswith("https://")

    def _holder(self, cookie: str) -> Person | None:
        expires, signed = cookie.partition(".")[0], cookie.rpartition(".")[0]
        if expires.isascii() and expires.isdecimal() and float(expires) > time.time():
            for token, person in self._access.people.items():
                if hmac.compare_digest(cookie.encode(), self._value(signed, token).encode()):
                    return person
        return None

    def _id_of(self, cookie: str) -> str:
        return self._sign(f"id {cookie}")[:32]

    def _value(self, signed: str, token: str) -> str:
        return f"{signed}.{self._sign(f'session {signed} {token}')}"

    def _sign(self, text: str) -> str:
        return hmac.new(self._daemon.key, text.encode(), "sha256").hexdigest()


def mark_as_sent(response: Response) -> Response:
    """Tells the page that follows a form so, with nothing in its address."""
    response.set_cookie(_JUST_SENT, "1", max_age=2, httponly=True)
    return response


def is_foreign(request: Request) -> bool:
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")


def need_operator(visitor: Visitor) -> None:
    if not visitor.is_operator:
        raise HTTPException(403, "a viewer can only read: sign in with an operator's token")


def check_form(request: Request, form: dict[str, str], visitor: Visitor | None) -> None:
    """Every form goes through this, so a new one is closed to viewers."""
    if visitor and request.scope["path"] != "/do/signout":
        need_operator(visitor)
    forged = visitor and not hmac.compare_digest(form.get("form_token", "").encode(), visitor.form_token.encode())
    if is_foreign(request) or forged:
        raise HTTPException(403, "nothing was changed, as that form did not come from this page: reload it")
