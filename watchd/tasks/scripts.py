"""Finds the arguments of a command that are code, such as the script of `sh -c`. No value is ever put into code."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

_SHELLS = r"(?:a|ba|da|k|mk|z|c|tc|fi)?sh"
_DASH_C = r"-[a-zA-Z]*c[a-zA-Z]*|--command"
# Each program, and the option that code follows. Their options end at the name of a script's file.
_INTERPRETERS = {
    _SHELLS: _DASH_C,
    "python|pypy": r"-[a-zA-Z]*c",
    "node|nodejs|bun|deno|tsx": r"-e|-p|-pe|--eval|--print|eval",
    "perl|ruby|lua|luajit|julia|Rscript|osascript": r"-\w*[eE]",
    "php": "-r",
    "env": r"-[iv]*S|--split-string",
}
# These take options after other arguments too.
_OTHERS = {
    "su|runuser|flock|script|npx|psql": _DASH_C,
    "nix-shell": "--run|--command",
    "mysql|mariadb": "-e|--execute",
    "sed": r"-[a-zA-Z]*e|--expression",
    "awk|gawk": "-e|--source",
}
_ALL_IS_CODE = "ssh|autossh|rsh|pwsh|powershell"
_SENTENCES_ARE_CODE = "sqlite|duckdb"
_FIRST_IS_CODE = "awk|gawk|mawk|nawk|sed|jq|gojq|yq"
_OPERANDS = {"-v": 1, "-F": 1, "-L": 1, "--indent": 1, "--arg": 2, "--argjson": 2, "--slurpfile": 2, "--rawfile": 2}


def scripts_in(command: Sequence[str]) -> set[int]:
    """Their positions. Any argument may name the program, since `sudo`, `env` or `docker exec` may come before it."""
    found: set[int] = set()
    for index, argument in enumerate(command):
        program, rest = PurePath(argument).name.rstrip("0123456789."), command[index + 1 :]
        found.update(index + 1 + each for each in _code_of(program, rest))
    return found


def _code_of(program: str, arguments: Sequence[str]) -> Iterator[int]:
    if re.fullmatch(_ALL_IS_CODE, program):
        yield from range(len(arguments))
    if re.fullmatch(_SENTENCES_ARE_CODE, program):
        yield from (index for index, argument in enumerate(arguments) if len(argument.split()) > 1)
    if re.fullmatch(_FIRST_IS_CODE, program):
        yield from _first_operand(arguments)
    for names, option in (_INTERPRETERS | _OTHERS).items():
        if re.fullmatch(names, program):
            yield from _after_option(arguments, option, to_the_end=names in _OTHERS)


def _after_option(arguments: Sequence[str], option: str, *, to_the_end: bool) -> Iterator[int]:
    previous = ""
    for index, argument in enumerate(arguments):
        if re.fullmatch(option, argument):
            yield from (index + 1 + each for each in _past_options(arguments[index + 1 :]))
        elif argument.startswith("-") and re.match(option, argument):
            yield index  # as in `--eval=CODE` and `-cCODE`
        elif not (to_the_end or argument.startswith(("-", "+")) or previous.startswith(("-", "+"))):
            return
        previous = argument


def _past_options(arguments: Sequence[str]) -> Iterator[int]:
    """A shell takes more options between `-c` and its script."""
    for index, argument in enumerate(arguments):
        is_setting = index > 0 and re.fullmatch(r"[-+]\w*[oO]", arguments[index - 1])  # as in `-o pipefail`
        if not (is_setting or re.fullmatch(r"[-+][-\w]*", argument)):
            yield index
            return


def _first_operand(arguments: Sequence[str]) -> Iterator[int]:
    index = 0
    while index < len(arguments) and not re.fullmatch(r"-[a-zA-Z]*f|--file|--from-file", arguments[index]):
        if not arguments[index].startswith("-") and arguments[index] not in ("e", "eval"):  # yq's subcommand
            yield index
            return
        index += 1 + _OPERANDS.get(arguments[index], 0)
