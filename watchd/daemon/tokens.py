"""Tokens that are derived from the database's key when needed, so that none is stored."""

import hmac


def approval_token(key: bytes, approval: str) -> str:
    return hmac.new(key, f"approval {approval}".encode(), "sha256").hexdigest()[:40]


def local_operator_token(key: bytes) -> str:
    """Lets someone who can read the database decide approvals when no operators are configured."""
    return hmac.new(key, b"local operator", "sha256").hexdigest()
