"""What scrubbing removes, and what it must leave."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.privacy.planting import FILL, keys, marks
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import anonymous, mask, scrub

X = "zq00001x"
PEM = "PRIVATE " + "KEY-----"
PRIVATE = [
    *keys(1),
    f"ASIA{X.upper()}12345678",
    f"SG.{X}{FILL[:14]}.{FILL}",
    f"-----BEGIN RSA {PEM}\n{X}\n-----END RSA {PEM}",
    f"{X}{FILL * 2} | {X}== | -----END {PEM}",
    f"Authorization: Bearer {X}",
    f"authorization: token {X}",
    f"Cookie: session={X}",
    f"DB_PASSWORD={X}",
    f'"secret_key": "two words {X}"',
    f"--token {X}",
    f"https://example.com/a?b=1&sig={X}",
    f"https://bot:{X}@example.com/x",
    f"postgresql://bot:a@{X}@db/x",
    f"postgresql://bot:{X}/b@db/x",
    f"https://hooks.slack.com/services/T0/B0/{X}",
    f"{X}@example.com",
    f"first.{X}+tag%40example.co.uk",
    "+44 7700 900001",
    "whatsapp:+44 7700 900001",
    f"/home/{X}/notes",
    f"file:///Users/{X}",
    f"C:\\Users\\{X}\\notes",
]
NEEDED = [
    "commit 65b0c96e4f1a2b3c4d5e6f708192a3b4c5d6e7f8 after 65b0c96",
    "e391bb2a-2e77-47ca-adce-53a2e9c21090 and 12345678-1234-4321-8765-123456789012",
    "on 2026-12-25 at 10:00:00+01:00, 20261225T100000Z, or 1798192800 +0100",
    "nightly@2026-12-25T06:00:00.000Z",
    "+2026-12-25 10:00 a line of a diff",
    "2.1.358, 1.0+20261225.1234, 10.200.100.254, react@19.0.0-rc.next, claude-sonnet-4-5@20250929",
    "1h30m, 250 ms, 86400.000s",
    'input_tokens=39000 max_token=4096 token: 590 {"token": 1200}',
    "watchd@agent.service",
    "https://example.com:8080/home/page/@latest",
    "task-runner-for-the-docs, npm_config_registry, /rootfs/etc",
]


@pytest.mark.parametrize("private", PRIVATE, ids=range(len(PRIVATE)))
def test_a_known_shape_is_removed_wherever_it_stands(private):
    for text in (
        private,
        f"failed ({private}), again",
        f"run_{private}" * ("/" not in private),
        json.dumps(f"a\n{private}"),
    ):
        assert not marks(scrub(text))
        assert not marks(Redactor(b"key").name(text))
    assert marks(private)


@pytest.mark.parametrize("number", ["(415) 555 0132", "415-555-0132", "user-415.555.0132", "%2B14155550132"])
def test_a_phone_number_is_removed(number):
    assert "0132" not in scrub(number)


@pytest.mark.parametrize("text", NEEDED)
def test_what_an_operator_needs_survives(text):
    assert scrub(text) == Redactor(b"key").name(text) == text


def test_a_configured_secret_is_removed_whatever_its_shape():
    assert scrub("the known one", {"known one": "${NAME}"}) == "the ${NAME}"


def test_no_cut_leaves_half_a_secret():
    for secret in (f"{X}@example.com", f"https://bot:{X}@example.com"):
        for shift in range(len(secret)):
            assert not marks(scrub(" " * (500 - shift) + secret + " x" * 300))
            assert not marks(scrub("\x00" * (500 + 4096 - shift) + secret))


@pytest.mark.parametrize(
    "piece", ["a", "a.", "a@", "@a.", "eyJ-", "://a:", "token ", 'token="', "bearer  ", "+1 ", "-----BEGIN ", "\x1b["]
)
def test_hostile_text_of_any_length_comes_through(piece):
    """A pattern that took quadratic time would need minutes here."""
    text = "token: @ +1 ----- :// " + piece * (100_000 // len(piece))
    assert anonymous(mask(text)).startswith("token: [secret] +1")


@given(st.lists(st.sampled_from([*PRIVATE, "a", "\n", "\x00", "\ud800", "?", "x" * 200]), max_size=3).map("".join))
def test_an_alias_is_its_own_name(name):
    hasher = Redactor(b"key")
    assert hasher.name(hasher.name(name)) == hasher.name(name)


def test_different_names_never_merge():
    names = [*PRIVATE, "x" * 200, "x" * 201, "x" * 202, "a", "a\x00", "a\x01", "a\ud800", "a\ud801", "a?"]
    assert len(set(map(Redactor(b"key").name, names))) == len(names)
    assert Redactor(b"key").name(PRIVATE[0]) != Redactor(b"other").name(PRIVATE[0])
