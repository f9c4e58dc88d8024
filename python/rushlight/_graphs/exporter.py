"""What FX and ONNX share: neither has a place for state that is assigned, or for an exception."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from .._common.compilation import Compilation
from .._core import Graph, Node, Value
from .operations import MUTABLE, Operation, parts_of
from .walker import Jump, Walker, nodes_under

TRACE_IT = "rushlight.trace keeps the example's path alone"


def nodes_reached(nodes: list[Node]) -> Iterator[Node]:
    """These, and all that are in their blocks and callees."""
    pending, seen = list(reversed(nodes)), set()
    while pending:
        node = pending.pop()
        yield node
        callee = node.callee()
        for block in node.blocks() if callee is None or callee in seen else [callee]:
            pending += reversed(block.nodes())
        seen.add(callee)


def slots_used(nodes: list[Node], *kinds: str) -> dict[int, Node]:
    return {node._attributes()["slot"]: node for node in nodes_reached(nodes) if node.kind() in kinds}


def fingerprint(body: Graph, slot_key: Callable[[int], Hashable]) -> str:
    """The same for two bodies that do the same."""
    numbers: dict[Value | Node | Graph | None, int] = {None: 0}

    def number(*parts: Any) -> list[int]:
        return [numbers.setdefault(part, len(numbers)) for part in parts]

    lines: list[Any] = []
    graphs = [body]
    for graph in graphs:
        lines.append(number(graph, *graph.inputs()))
        for node in nodes_under(graph.nodes()):
            attributes, callee = node._attributes(), node.callee()
            attributes.pop("callee", None)
            if "slot" in attributes:
                attributes = {"slot": slot_key(attributes["slot"])}
            inner = [value for block in node.blocks() for value in block.inputs()]
            parts = number(node, node._target(), callee, *node._inputs(), None, *node.outputs(), *inner)
            lines.append((node.kind(), attributes, parts))
            if callee is not None and callee not in graphs:
                graphs.append(callee)
    return repr(lines)


class Exporter(Walker):
    def __init__(self, compilation: Compilation) -> None:
        super().__init__(compilation)
        #: The slots whose value from before the call has been read.
        self._read: set[int] = set()
        #: The latest assignment to each slot.
        self.stores: dict[int, Node] = {}
        self._state_containers: dict[int, Any] = {}

    def same_object(self, a: Any, b: Any) -> bool:
        return a is b

    def load(self, node: Node, slot: int) -> Any:
        if slot not in self.stores and slot not in self._read:
            self._read.add(slot)
            parts = parts_of(super().load(node, slot))
            self._state_containers.update((id(part), part) for part in parts if isinstance(part, MUTABLE))
        return self.state[slot]

    def store(self, node: Node, slot: int, value: Any) -> None:
        """A slot that is written before it is read is only a variable."""
        if slot in self._read and not self.same_object(value, self.state[slot]):
            self.fail(
                node,
                f"an assignment to '{node._attributes()['name']}', which the next call would read",
                "Call eval() if only training does that, or pass the state in and out",
            )
        self.state[slot], self.stores[slot] = value, node

    def refuse_changes_to_state(self, node: Node, operation: Operation) -> None:
        changes = node._writes() and node.kind() != "py::builtin" and bool(operation.args)
        is_state = changes and id(operation.args[0]) in self._state_containers
        if is_state or (
            node.kind() in ("py::setattr", "py::delitem") and self._is_foreign(operation.args[0])
        ):
            self.fail(node, "a change to a container of the module's state", "Pass the state in and out")

    def _is_foreign(self, value: Any) -> bool:
        return type(value) in self.compilation.classes.values()

    def as_check(self, node: Node, condition: Any) -> Jump | None:
        """Takes a branch with an arm that cannot return for an assumption."""
        for truth, (taken, other) in ((True, node.blocks()), (False, reversed(node.blocks()))):
            if self.cannot_return(other.nodes()):
                self.assume(node, condition, truth)
                return self.run(taken)
        return None
