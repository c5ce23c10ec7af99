"""Damages records in ways that get past a parser's first check. All choices come from the given `Random`."""

import json

NUMBERS = [0, -1, 0.5, 1e-320, 2**31, 2**63, 2**64 - 1, 10**12, 9 * 10**14, 10**30, 10**400, -(10**15), 1e308]
NUMBERS += [float("nan"), float("inf"), -float("inf")]
TIMES = ["0001-01-01T00:00:00+14:00", "1970-01-01T00:00:00Z", "2999-12-31T23:59:59.9999Z", "9999-12-31T23:59:59-12:00"]
TEXTS = [
    "",
    " ",
    "\0",
    "a\0b",
    "\ud800",
    "x\udcff",
    "\x1b[2J",
    "a\nb",
    "\u2028",
    "x" * 5000,
    "é🙂",
    "../..",
    "/",
    "~no",
]
TEXTS += [
    "{",
    "{0.x}{step}",
    "[/x]",
    "%s%00",
    "${UNSET}",
    "nan",
    "1e999",
    "-1",
    "٣",
    "²",
    "9" * 5000,
    "99999999w",
    "1ms",
]
DEEP = "<deep>"  # becomes brackets in `as_json`, as Python could not walk them
SHAPES = [None, True, False, [], {}, [[]], [None], {"x": {}}, DEEP, "(" * 3000 + "1" + ")" * 3000]
_BYTES = [
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b'"',
    b"\\",
    b"{",
    b"]",
    b",",
    b"\xef\xbb\xbf",
    b"\t",
    b": ",
    b"&a ",
    b"*a",
    b"<",
]


def junk(random, like=None):
    """Mostly of the same type as `like`."""
    if random.random() < 0.25 or not isinstance(like, str | int | float):
        return random.choice(random.choice([SHAPES, SHAPES, NUMBERS, TEXTS]))
    if not isinstance(like, str):
        return random.choice(NUMBERS)
    if like.isdecimal():
        return str(random.choice(NUMBERS))
    if like.startswith("202") and random.random() < 0.7:
        return random.choice(TIMES)
    return random.choice(["", "", like]) + random.choice(TEXTS + TIMES[2:])


def _parts(value):
    """Each part with its place, and a name that it shares with its like in other records."""
    if isinstance(value, dict):
        attribute = value.get("key") if "value" in value else ""  # OTLP's pairs
        return [(key, f"{attribute}.{key}", part) for key, part in value.items()]
    return [(index, "", part) for index, part in enumerate(value)] if isinstance(value, list) else []


def _embedded(value):
    """JSON that a string holds."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _fields(value, path=""):
    for _, name, part in _parts(_embedded(value) or value):
        yield path + name, part
        yield from _fields(part, path + name)


def _replace(random, value, changes, share, path=""):
    inner = _embedded(value)
    if not (parts := _parts(inner or value)):
        return value
    made = {}
    for place, name, part in parts:
        if path + name not in changes or random.random() > share:
            made[place] = _replace(random, part, changes, share, path + name)
        elif random.random() < 0.95:
            made[place] = changes[path + name]
    result = made if isinstance(inner or value, dict) else list(made.values())
    return json.dumps(result) if inner else result


def mutate(random, records):
    """A few fields get junk: in all the records that have them, so that ids still agree, or only in some."""
    fields = dict(_fields(records))
    chosen = random.sample(sorted(fields), min(len(fields), random.randint(1, 2 + len(fields) // 15)))
    changes = {path: junk(random, fields[path]) for path in chosen if path}
    return _replace(random, records, changes, random.choice([1, 1, 0.3]))


def as_json(random, value):
    depth = random.choice([20, 400, random.randint(900, 1000), 5000])
    return json.dumps(value).replace(f'"{DEEP}"', "[" * depth + "]" * depth).encode()


def damage(random, content, chance=1.0):
    """Bytes that are cut, lost, doubled or put in."""
    if random.random() >= chance:
        return content
    start = random.randint(0, len(content))
    end = random.choice([start, start + 1, start + random.randint(1, 50), len(content)])
    return content[:start] + random.choice([b"", content[start:end] * 2, random.randbytes(2), *_BYTES]) + content[end:]


def as_lines(random, records):
    return b"".join(damage(random, as_json(random, record), 0.03) + b"\n" for record in records)
