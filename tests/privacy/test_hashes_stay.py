"""Stored runs hold hashes, which must equal those that are made after an upgrade."""

import hashlib
import json
from datetime import date

import pytest

from watchd.privacy.redactor import Redactor


@pytest.mark.parametrize("size", [4, 8, 16])
@pytest.mark.parametrize(
    "value", [{"b": [1e16, None, True], "a": {"é\n": "\ud800"}}, {2: float("nan"), 1: date(2026, 1, 2)}, [], 1.0, None]
)
def test_a_value_is_hashed_as_its_sorted_json(value, size):
    text = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str).encode(errors="replace")
    hasher, expected = Redactor(b"key"), hashlib.blake2b(text, key=b"key", digest_size=size).hexdigest()
    assert [hasher.exact(value, size=size) for _ in range(2)] == [expected] * 2
