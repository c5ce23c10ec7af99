"""Ways to put another function in the place of a named one."""

from unittest import mock

from watchd.recovery import gate


def instead(owner, name, broken):
    """`broken` is given the real function, and then its arguments."""
    real = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments, **keywords: broken(real, *arguments, **keywords))


def always(owner, name, answer):
    return instead(owner, name, lambda *_, **__: answer)


def skipped(*codes):
    """The gate gives none of these reasons to refuse."""
    return mock.patch.dict(gate.CHECKS, dict.fromkeys(codes, lambda _: False))
