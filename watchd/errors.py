"""The errors that users see without a traceback."""


class BadInputError(Exception):
    """A file, request or argument that cannot be used. The message says where, why, and how to fix it."""


class UnavailableError(Exception):
    """The daemon cannot commit just now. Nothing was stored, and the sender should try again."""
