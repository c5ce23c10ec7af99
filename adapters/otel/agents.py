"""Tells the agents of a run apart, so that the loop detector does not mix their steps.

Invocations that overlap, or differ in name, are different agents. One that begins after another of the same name has
ended is that agent again. The first to act is the main agent, as it must ask its model before it can delegate.
"""

from dataclasses import dataclass

from .tree import Node

_KEPT = 64
_CLOCK_ERROR_S = 0.002  # JavaScript rounds a span's start down to a millisecond


@dataclass(slots=True, eq=False)
class _Agent:
    label: str | None  # None for the main agent
    name: str | None
    invocation: Node  # its latest
    parent: Node  # of its latest step


class Agents:
    def __init__(self) -> None:
        self._agents: list[_Agent] = []

    def __len__(self) -> int:
        return len(self._agents)

    def agent_of(self, step: Node) -> str | None:
        """The subagent that a model or tool span belongs to. A span that comes again gets the same answer."""
        if step.agent is None:
            step.agent = (step.parent and self._find(step, step.parent).label) or ""
        return step.agent or None

    def _find(self, step: Node, parent: Node) -> _Agent:
        invocation = _invocation(parent)
        for each in self._agents:
            each.invocation = _invocation(each.invocation)
            if each.invocation.id == invocation.id:
                each.parent = step if each.parent is step else parent  # a model span may be its tools' parent
                return each
        name = invocation.agent_name or step.agent_name
        delegated = _is_delegated(invocation)
        if agent := self._carried_on(name, invocation.start or step.start, parent, delegated):
            # A step whose parent is still open may belong to an invocation that is too.
            if agent.invocation.has_arrived:
                agent.invocation = invocation
            agent.name, agent.parent = name or agent.name, parent
            return agent
        is_main = not delegated and all(each.label for each in self._agents)
        agent = _Agent(None if is_main else f"{name or 'subagent'} {invocation.id}", name, invocation, parent)
        self._agents.insert(0 if is_main else len(self._agents), agent)
        del self._agents[1:-_KEPT]
        return agent

    def _carried_on(self, name: str | None, start: float, parent: Node, delegated: bool) -> _Agent | None:
        """The agent that was the last to finish something before `start`."""
        finished: dict[_Agent, float] = {}
        for each in self._agents:
            each.name = each.invocation.agent_name or each.name
            if (name and each.name and name != each.name) or (delegated and each.label is None):
                continue
            if each.parent is parent:
                return each
            # Many frameworks put a span around each round. Until it arrives, nothing says whose round it is.
            end = each.invocation.end or (0 if parent.has_arrived else each.parent.end)
            if 0 < end <= start + _CLOCK_ERROR_S:
                finished[each] = end
        return max(finished, key=finished.__getitem__, default=None)


def _invocation(node: Node) -> Node:
    """The agent span at or above it, or else the outermost span that is known of."""
    for outer in node.ancestors() if node.parent else ():
        if node.role == "agent" or node.is_root:
            break
        node = outer
    return node


def _is_delegated(invocation: Node) -> bool:
    """An agent span around it is not enough: frameworks wrap the main agent in one, with no name or with its own."""
    name = invocation.agent_name
    return any(
        outer.role == "tool" or (name and outer.agent_name not in (None, name)) for outer in invocation.ancestors()
    )
