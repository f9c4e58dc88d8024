"""Whether a compiled call that stops halfway could have changed something, so that it cannot be repeated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .. import _core
from .._core import Graph, Node
from .._graphs.context import inlined_copy


def may_write(program: _core.Program, method: str) -> bool:
    """Drawing random numbers, printing and writing to a temporary count too."""
    return any(node._writes() for node in _below(_graph(program, method).nodes()))


def refusal_after_a_write(program: _core.Program, method: str) -> str | None:
    """The message of a path that was not compiled, if a call may write before it gets there."""
    late: list[Node] = []
    _follow(_graph(program, method).nodes(), False, late)
    return f"{late[0]._attributes()['reason']}\n{late[0].source()}" if late else None


def _graph(program: _core.Program, method: str) -> Graph:
    return _core.graph(inlined_copy(program), None, method)


def _below(nodes: Iterable[Node]) -> Iterator[Node]:
    """Those nodes, and all in their blocks and callees."""
    pending, entered = list(nodes), set()
    while pending:
        node = pending.pop()
        yield node
        pending += [inner for block in node._blocks() for inner in block.nodes()]
        if (callee := node.callee()) is not None and callee.name() not in entered:
            entered.add(callee.name())
            pending += callee.nodes()


def _follow(nodes: Iterable[Node], written: bool, late: list[Node]) -> bool:
    """Adds the refusals that come after a write to `late`. Says whether there has been one by the end."""
    for node in nodes:
        kind, blocks = node._kind(), node._blocks()
        if kind == "core::refuse" and written:
            late.append(node)
        elif node.callee() is not None:
            # It may run at any time, as a backward pass does.
            late += [inner for inner in _below([node]) if inner._kind() == "core::refuse"]
            written |= node._writes()
        elif kind == "core::if":
            written = max(_follow(block.nodes(), written, late) for block in blocks)
        elif blocks:
            written |= kind == "core::loop" and any(inner._writes() for inner in _below([node]))
            for block in blocks:
                written = _follow(block.nodes(), written, late)
        else:
            written |= node._writes()
    return written
