"""Who is at the browser. A cookie is signed over their token, and has the rights that this token has now."""

import hmac
import time
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from watchd.web.access import Access

_LIFETIME_S = 7 * 86400


@dataclass(frozen=True)
class Visitor:
    name: str
    is_operator: bool  # if not, a viewer
    signed_in: bool
    form_token: str  # every form carries it, and another site cannot know it


class Sessions:
    def __init__(self, access: Access, key: bytes) -> None:
        self._access, self._key = access, key
        # Cookies are shared by all ports of a host, and each daemon needs its own.
        self._cookie = f"watchd-{self._sign('cookie')[:6]}"

    def visitor(self, request: Request) -> Visitor | None:
        if self._access.is_open:
            return Visitor(self._access.operator(request), True, False, self._sign("form"))
        cookie = request.cookies.get(self._cookie, "")
        expires = cookie.partition(".")[0]
        if expires.isascii() and expires.isdecimal() and float(expires) > time.time():
            for token, person in self._access.people.items():
                if hmac.compare_digest(cookie.encode(), self._value(expires, token).encode()):
                    return Visitor(person.name, person.is_operator, True, self._sign(f"form {cookie}"))
        return None

    def sign_in(self, token: str, response: Response, *, secure: bool) -> bool:
        if not self._access.may_sign_in(token):
            return False
        value = self._value(str(int(time.time() + _LIFETIME_S)), token)
        # Lax, so that the link in a notice opens signed in.
        response.set_cookie(self._cookie, value, _LIFETIME_S, secure=secure, httponly=True, samesite="lax")
        return True

    def sign_out(self, response: Response) -> None:
        response.delete_cookie(self._cookie)

    def _value(self, expires: str, token: str) -> str:
        return f"{expires}.{self._sign(f'session {expires} {token}')}"

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()


def check_form(request: Request, form: dict[str, str], visitor: Visitor | None) -> None:
    """Every form goes through this, so a new one is closed to viewers."""
    if visitor and not visitor.is_operator and request.scope["path"] != "/do/signout":
        raise HTTPException(403, "a viewer can only read: sign in with an operator's token")
    foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    forged = visitor and not hmac.compare_digest(form.get("form_token", "").encode(), visitor.form_token.encode())
    if foreign or forged:
        raise HTTPException(403, "that form did not come from this page: reload it, and try again")
