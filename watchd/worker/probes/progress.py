"""Reads a task's progress, as a number that rises or as a digest of its content."""

from xml.etree import ElementTree

from watchd.system.commands import CannotRunError
from watchd.tasks import probes
from watchd.worker.probes import files, git, http
from watchd.worker.probes.content import Body
from watchd.worker.probes.context import ProbeContext
from watchd.worker.probes.outcome import check_outcome

_NOT_PASSED = {"failure", "error", "skipped"}


async def read_progress(definition: probes.ProgressDefinition, context: ProbeContext) -> float | str:
    if isinstance(definition, probes.GitProgress):
        return await (git.count_commits(context) if definition.git == "commits" else git.content_digest(context))
    if isinstance(definition, probes.JunitProgress):
        return await context.in_thread(definition.junit, lambda: _passing_tests(definition.junit, context))
    if isinstance(definition, probes.MilestoneProgress):
        return await _milestones(definition, context)
    if isinstance(definition, probes.CommandProgress):
        value = await _from_command(definition, context)
    elif isinstance(definition, probes.FileProgress):
        value = await context.in_thread(definition.file, lambda: _from_file(definition, context))
    else:
        value = await http.read_number(definition, context)
    return value if definition.direction == "up" else -value


async def _from_command(definition: probes.CommandProgress, context: ProbeContext) -> float:
    """The exit status does not matter: `grep -c` and test runners exit 1 and still print the number."""
    status, child = await context.run(definition.command, definition.timeout)
    try:
        return Body(child.stdout_bytes).number(definition.json_path, f"the output of `{definition.command[0]}`")
    except CannotRunError as error:
        raise CannotRunError(f"{error}; it exits {status} with {child.last_lines(1) or 'nothing'}") from None


def _from_file(definition: probes.FileProgress, context: ProbeContext) -> float:
    name = definition.file
    if definition.measure == "number":
        return files.read(context.path(name)).number(definition.json_path, name)
    paths = files.matching(context, name)
    if not paths and definition.direction == "down":  # nothing yet would be a best that no reading could beat
        raise CannotRunError(f"{name} does not exist")
    if definition.measure == "size":
        return sum(path.stat().st_size for path in paths)
    lines = 0
    for path in paths:
        (body := files.read(path)).require_whole(path.name)
        lines += len(body.text.splitlines())
    return lines


def _passing_tests(pattern: str, context: ProbeContext) -> float:
    """Passes are counted, not failures, so that deleting or skipping a test gains nothing."""
    paths, passed = files.matching(context, pattern), 0
    if not paths:
        raise CannotRunError(f"{pattern} does not exist")
    for path in paths:
        (body := files.read(path)).require_whole(path.name)
        try:
            root = ElementTree.fromstring(body.data)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise CannotRunError(f"{path.name} is not valid XML: {error}") from None
        if not root.tag.endswith(("testsuite", "testsuites")):
            raise CannotRunError(f"{path.name} is not a JUnit report")
        for case in root.iterfind(".//{*}testcase"):
            passed += _NOT_PASSED.isdisjoint(child.tag.rpartition("}")[2] for child in case)
    return passed


async def _milestones(definition: probes.MilestoneProgress, context: ProbeContext) -> float:
    for reached, milestone in enumerate(definition.milestones):
        outcome = await check_outcome([milestone], context)
        if outcome.status == "error":
            raise CannotRunError(f"milestone {reached + 1}: {outcome.missing}")
        if outcome.status == "fail":
            return reached
    return len(definition.milestones)
