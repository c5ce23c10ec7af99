"""A notice ready to send, and how sending can fail."""

import json
from dataclasses import dataclass
from typing import Any

from watchd.units import timestamp

SECONDS = 15  # for one try


class UndeliveredError(Exception):
    """The message is shown in `watchd status`, so it never holds the channel's address."""

    def __init__(self, message: str, *, final: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.final, self.retry_after = final, retry_after


@dataclass(frozen=True)
class OutgoingNotice:
    id: str
    type: str
    at: float
    data: dict[str, Any]

    def json(self) -> bytes:
        return json.dumps(
            {"id": self.id, "type": self.type, "timestamp": timestamp(self.at), "data": self.data}
        ).encode()
