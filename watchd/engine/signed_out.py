"""The sessions that have been signed out of. Each is kept until its cookie would have expired anyway."""

from watchd.engine.engine import Engine

_SCOPE = "signed_out"


def add(engine: Engine, session: str, expires_at: float) -> None:
    engine.store.key_values.write(_SCOPE, {session: expires_at})


def has(engine: Engine, session: str) -> bool:
    return engine.store.key_values.has(_SCOPE, session)


def forget_expired(engine: Engine) -> None:
    # A day later, as the clock that judges a cookie may be another node's.
    kept = engine.store.key_values.read(_SCOPE)
    engine.store.key_values.write(_SCOPE, {name: None for name, at in kept.items() if at + 86400 < engine.now})
