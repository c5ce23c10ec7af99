"""What every kind of channel shares: a notice's JSON, and how sending can fail."""

import json

from watchd.recovery.response import Notice
from watchd.units import timestamp

SECONDS = 15  # for one try


class UndeliveredError(Exception):
    """The message is shown in `watchd status`, so it never holds the channel's address."""

    def __init__(self, message: str, *, final: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.final, self.retry_after = final, retry_after


def as_json(notice: Notice) -> bytes:
    data = {"id": notice.id, "type": notice.type, "timestamp": timestamp(notice.at), "data": notice.data}
    return json.dumps(data).encode()
