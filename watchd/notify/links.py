"""Links, and an approval's token, join a notice only here, on the way out. They come last in its text."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from watchd.config.service import Service
from watchd.privacy.redactor import approval_token
from watchd.recovery.response import Notice
from watchd.views import page_of


def with_links(notice: Notice, key: bytes, service: Service) -> Notice:
    def signed(approval: dict[str, Any]) -> dict[str, Any]:
        token = approval_token(key, approval["id"])
        return approval | {"token": token, "url": f"{service.link_url}/approvals/{approval['id']}?token={token}"}

    data = dict(notice.data)
    if "approval" in data:
        approval = data["approval"] = signed(data["approval"])
        lines = [f"Approve or deny: {approval['url']}", f"Or run: watchd approve {approval['id']}"]
    else:
        # Without `auth`, pages open only on watchd's own host.
        lines = [data.setdefault("url", f"{service.link_url if service.auth else service.local_url}{_path(notice)}")]
    if "approvals" in data:
        data["approvals"] = list(map(signed, data["approvals"]))
        lines += [f"Approve or deny for {it.get('name') or it['run']}: {it['url']}" for it in data["approvals"]]
    return replace(notice, data=data | {"text": "\n".join([data["text"], *lines])})


def _path(notice: Notice) -> str:
    data = notice.data
    if notice.type == "report":
        return f"/report?{urlencode({name: data[name] for name in ('since', 'until', 'timezone')}, safe=':/')}"
    return page_of("runs", data["run"]) if data.get("run") else "/"
