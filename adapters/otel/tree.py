"""Which span lies inside which. Spans arrive in any order, so a parent may be known by its id alone for a while."""

from collections.abc import Iterator
from dataclasses import dataclass

from . import dialects
from .dialects import SpanRole
from .records import Span

DEEPEST = 64  # a longer chain of parents is not followed


@dataclass(slots=True, eq=False)
class Node:
    """What is remembered of a span. Until it arrives, it has only its id and its `orphans`."""

    id: str
    parent: "Node | None" = None
    role: SpanRole | None = None
    start: float = 0
    end: float = 0
    is_root: bool = False
    agent_name: str | None = None
    agent: str | None = None  # on a step: see `Agents`
    orphans: "list[Node] | None" = None  # the children that came before it, but for tools and agents

    @property
    def has_arrived(self) -> bool:
        return self.end > 0

    def ancestors(self) -> Iterator["Node"]:
        node = self
        for _ in range(DEEPEST):
            if node.parent is None:
                return
            yield (node := node.parent)


class Tree:
    """The spans of one trace."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}

    def add(self, span: Span, role: SpanRole | None) -> list[Node] | None:
        """Returns its orphans, or None if it has come before."""
        if (node := self.nodes.get(span.id)) is None:
            node = self.nodes[span.id] = Node(span.id)
        elif node.has_arrived:
            return None
        children, node.orphans = node.orphans or [], None
        node.role, node.start, node.end, node.is_root = role, span.start, span.end, span.is_root
        if role:
            node.agent_name = dialects.agent_name(span)
        if span.parent and span.parent != span.id:
            parent = self.nodes.get(span.parent) or self.nodes.setdefault(span.parent, Node(span.parent))
            if not (parent.parent and node in parent.ancestors()):  # bad ids may form a ring
                node.parent = parent
                if role not in ("tool", "agent") and not parent.has_arrived:
                    parent.orphans = parent.orphans or []
                    parent.orphans.append(node)
        return children
