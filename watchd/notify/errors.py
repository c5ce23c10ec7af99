"""What a channel's service answered, when it did not take a notice."""


class UndeliveredError(Exception):
    """The message is shown in `watchd status`, so it never holds the channel's address."""

    def __init__(
        self,
        message: str,
        *,
        final: bool = False,
        refused: bool = False,
        gone: bool = False,
        retry_after: float | None = None,
        reached: str | None = None,
        needs_setup: bool = False,
    ) -> None:
        super().__init__(message)
        self.final = final  # this notice is not to be tried again, as when it may have arrived
        self.refused = refused  # the service is up, and objects to this notice: another may pass
        self.gone = gone  # the endpoint wants no more notices at all
        self.retry_after = retry_after  # the endpoint wants none for so many seconds; 0 if it gave no number
        self.reached = reached  # what did arrive, in the channel's own terms, for its next try
        self.needs_setup = needs_setup  # the message names the fix
