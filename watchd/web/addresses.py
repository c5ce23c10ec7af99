"""Where a form leads, and where signing in does."""

import re
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from watchd.web.rendering import page

_OURS = re.compile(r"/(?![/\\])[^\s#]*")  # a browser reads //name and /\name as another site


def here(request: Request) -> str:
    query = request.scope["query_string"].decode(errors="replace")
    return f"{request.scope['raw_path'].decode(errors='replace')}{query and '?'}{query}"


def with_answer(address: str, code: str | None) -> str:
    """A page of ours, and never another site's. `code` says why a form changed nothing: controls.html has the words."""
    path, _, query = local(address).partition("?")
    kept = [each for each in query.split("&") if each and not each.startswith("done=")]
    query = "&".join([*kept, f"done={code}"] if code else kept)
    return f"{path}{query and '?'}{query}"


def go_to(address: str, code: str | None = None) -> Response:
    return RedirectResponse(with_answer(address, code), 303)


def local(address: str) -> str:
    return address if _OURS.fullmatch(address) else "/"


def sign_in_page(back: str, *, wrong: bool = False) -> Response:
    """The form's address names the way back too, as that address stays in the bar after a wrong token."""
    back = local(back)
    return page("signin.html", 401, here=back, action=f"/signin?{urlencode({'back': back})}", wrong=wrong)
