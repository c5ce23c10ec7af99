"""Made-up secrets, and a walk that plants them in each field of a recording in turn.

Each planted value holds a mark, `zq` and a number and a letter, so a find says which field it came from.
The keys are put together here, so that the repository holds nothing that looks like one.
"""

import json
import re
from dataclasses import dataclass

FILL = "A1b2C3d4E5f6G7h8J9k0"
CONFIGURED = "zq00000c" + "plainvalue"  # a secret of no known shape, which only the config can point out
# A prefix, and how many characters follow the mark.
_KEYS = {
    "sk-" + "ant-api03-": 20,
    "sk-" + "proj-": 20,
    "sk_" + "live_": 16,
    "gh" + "p_": 28,
    "github_" + "pat_": 20,
    "gl" + "pat-": 12,
    "xox" + "b-1234-": 16,
    "AK" + "IA": 8,
    "AI" + "za": 27,
    "hf" + "_": 26,
    "npm" + "_": 28,
    "gsk" + "_": 30,
    "xai" + "-": 30,
    "ya29" + ".": 24,
    "ey" + "JhbGciOiJIUzI1NiJ9.": 16,
    "123456789:" + "AA": 25,
}
_WRAPPING = ("@file", "@table", "@columns")  # where a record goes, which is no part of it
_MARKS = re.compile(r"zq(\d{5})([a-z])|7700 9(\d{5})", re.IGNORECASE)
_IDS = re.compile(r'\b[0-9a-f]{5}(?=[0-9a-f]{3}(?:[0-9a-f]{24}\b|-[0-9a-f]{4}-|"))')
_UUIDS = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")


def keys(number):
    return [f"{prefix}zq{number:05}k{(FILL * 2)[:length]}" for prefix, length in _KEYS.items()]


def secrets(number):
    """One of each kind, short enough for a field that takes a name."""
    mark, key = f"zq{number:05}", keys(number)[number % len(_KEYS)]
    return f"{key} {mark}e@example.com +44 7700 9{number:05} /home/{mark}h/x ftp://u:{mark}u@h {CONFIGURED}"


def words(number):
    """Stands for a prompt. No pattern can know it, so it is gone only if its field is not kept."""
    return f"zq{number:05}w"


def marks(text):
    """Each as its number and its kind: `w` for words."""
    return {(int(number or phone), kind.lower() or "p") for number, kind, phone in _MARKS.findall(text)}


def _walk(node, path, visit):
    """A copy, with `visit(path, leaf)` in place of each leaf. An OTLP attribute is one leaf, under its key."""
    if isinstance(node, list):
        return [_walk(each, path, visit) for each in node]
    if not isinstance(node, dict):
        return visit(path, node)
    if node.keys() == {"key", "value"}:
        text = node["value"].get("stringValue")
        planted = visit((*path, node["key"]), text)
        return node if planted is text else node | {"value": {"stringValue": planted}}
    return {key: value if key in _WRAPPING else _walk(value, (*path, key), visit) for key, value in node.items()}


def _with_keys(node, text):
    if isinstance(node, list):
        pair = [{"key": text, "value": {"stringValue": "x"}}]
        is_attributes = node and isinstance(node[0], dict) and node[0].keys() == {"key", "value"}
        return node + pair if is_attributes else [_with_keys(each, text) for each in node]
    if not isinstance(node, dict):
        return node
    return {key: _with_keys(value, text) for key, value in node.items()} | {text: "x"}


def _fields(kind, record):
    found = {}
    _walk(record, (kind,), found.setdefault)
    return found.keys()


def _planted(kind, record, field, text):
    def visit(path, leaf):
        return leaf if path != field else f"{leaf} {text}" if isinstance(leaf, str) else text

    return _walk(record, (kind,), visit)


@dataclass
class Variant:
    number: int
    records: list  # each a kind and a JSON value
    first: int = 0  # the first record that holds what was planted


class Planter:
    def __init__(self):
        self.fields = ["the config"]  # by the number in the mark

    def variants(self, recordings, one_in=1, always=()):
        """Whole recordings, each with ids of its own, and with one field planted that no earlier recording had.

        With `one_in`, only that share of the fields is planted, and those whose name is in `always`.
        """
        done = set()
        for records in recordings:
            held = [_fields(*each) for each in records]
            new = [field for field in dict.fromkeys(field for each in held for field in each) if field not in done]
            new = [field for index, field in enumerate(new, len(done)) if field[-1] in always or not index % one_in]
            done.update(*held)
            for field, make in ((field, make) for field in new for make in (secrets, words)):
                text, where = make(len(self.fields)), [field in each for each in held]
                planted = [
                    (kind, _planted(kind, record, field, text) if here else record)
                    for (kind, record), here in zip(records, where, strict=True)
                ]
                yield self._variant(field[-1], planted, where.index(True))
            for make in (secrets, words) if new else ():
                text = make(len(self.fields))
                yield self._variant("a-key", [(kind, _with_keys(record, text)) for kind, record in records])
            if new:  # in one field alone, an id would no longer join its records
                key = keys(len(self.fields))[0]
                joined = json.loads(_UUIDS.sub(rf"\g<0>-{key}", json.dumps(records)))
                yield self._variant("every id", joined, len(records) // 2)

    def _variant(self, field, records, first=0):
        number = len(self.fields)
        self.fields.append(field)
        return Variant(number, json.loads(_IDS.sub(f"{number:05x}", json.dumps(records))), first)
