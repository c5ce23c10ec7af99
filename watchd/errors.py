"""The errors that users see without a traceback."""


class BadInputError(Exception):
    """A file, request or argument that cannot be used. The message says where, why, and how to fix it."""


class UnavailableError(Exception):
    """The daemon cannot commit just now. Nothing was stored, and the sender should try again."""


class BusyError(UnavailableError):
    """Another node has locked something that the job needs. The job has changed nothing, and can be run again."""

    def __init__(self) -> None:
        super().__init__("another node is working on the same thing: try again")


class TooManyRunsError(UnavailableError):
    """The events of open runs were stored. `refused` others were not, as there is no room for their runs."""

    def __init__(self, limit: int, refused: int) -> None:
        super().__init__(f"watchd is at its limit of {limit:,} open runs: only the events of open runs were stored")
        self.refused = refused


class RefusedError(Exception):
    """A request that cannot be met, raised before it has changed anything."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class StoreError(Exception):
    """The database cannot be used just now. Nothing of the transaction was kept, unless only its reply was lost."""

    def __init__(self, message: str, fault: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault  # the end of the message, if an operator can cure it; it names no path


class NewerFormatError(Exception):
    """A later release wrote the database."""
