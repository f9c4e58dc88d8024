"""Runs a graph in Python on stand-ins for tensors. Shapes, FX and ONNX each say what a stand-in is.

The interpreter cannot do this. The stand-ins are Python objects, such as FX nodes and symbolic sizes, which
are no values of the run time. And a branch on one is walked both ways, or becomes a branch of the result.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from .. import _core
from .._common.compilation import Compilation
from .._core import Block, Graph, Node, Value
from .examples import UNKNOWN
from .operations import UNBOUND, Handle, NoOperationError, Operation, operation_of

_TERMINATORS = ("core::exit", "core::repeat", "core::return", "core::raise", "core::refuse")
_FRAME = r'"(?P<file>.*)", line (?P<line>\d+).*\n? *(?P<text>.*)'
#: Unrolling a loop stops with an error after this many turns.
_MOST_TURNS = 100_000


class Jump(NamedTuple):
    """How a block ended."""

    node: Node
    values: list[Any]

    def goes_to(self, target: Node, kind: str = "core::exit") -> bool:
        return self.node.kind() == kind and self.node._target() == target

    @property
    def fails(self) -> bool:
        return self.node.kind() in ("core::raise", "core::refuse")


def place_of(node: Node) -> tuple[str, str]:
    """The innermost line that a node came from: "model.py:7", and its text."""
    _, _, innermost = node.source().rpartition("  File ")
    found = re.match(_FRAME, innermost)
    return (f"{os.path.basename(found['file'])}:{found['line']}", found["text"]) if found else ("", "")


def nodes_under(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for inner in node.blocks():
            yield from nodes_under(inner.nodes())


def ways_out(nodes: Sequence[Node]) -> list[Node]:
    """The terminators by which these nodes can be left. A `raise` counts even if they catch it."""
    every = list(nodes_under(nodes))
    inside = set(every)
    return [node for node in every if node.kind() in _TERMINATORS and node._target() not in inside]


class Walker:
    #: What the result is, for messages.
    product = "a graph"

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        #: What each slot has held or been given.
        self.state: dict[int, Any] = {}
        self._values: dict[Value, Any] = {}
        self._handles: dict[str, Any] = {}
        #: What follows each `core::block` that has been entered.
        self._after: dict[Node | None, list[Node]] = {}

    def fail(self, node: Node, problem: str, way_out: str = "") -> NoReturn:
        message = f"{self.product} cannot express {problem}." + (f" {way_out}." if way_out else "")
        raise _core.CompileError(f"{message}\n{node.source()}".rstrip())

    # What a subclass says.

    def stand_in(self, node: Node, value: Any) -> Any:
        """For the value of the slot that `node` loads."""
        raise NotImplementedError

    def compute(self, node: Node, operation: Operation) -> Any:
        raise NotImplementedError

    def unpack(self, node: Node, value: Any) -> Any:
        """Gives what can be indexed and sliced."""
        raise NotImplementedError

    def branch(self, node: Node, condition: Any) -> Jump:
        """For a condition that is no plain bool."""
        raise NotImplementedError

    def assume(self, node: Node, condition: Any, truth: bool) -> None:
        """Likewise."""
        raise NotImplementedError

    def store(self, node: Node, slot: int, value: Any) -> None:
        raise NotImplementedError

    def opaque(self, node: Node, inputs: list[Any]) -> Any:
        """`inputs` are all that the body takes."""
        raise NotImplementedError

    # Walking.

    def bind(self, values: Sequence[Value], results: Sequence[Any]) -> None:
        self._values.update(zip(values, results, strict=True))

    def read(self, value: Value) -> Any:
        return self._values[value]

    def result_of(self, graph: Graph, arguments: Sequence[Any]) -> Any:
        jump = self.call(graph, arguments)
        if jump.fails:
            reason = jump.node._attributes().get("reason", "it always raises")
            self.fail(jump.node, f"a call that does not return: {reason.rstrip('.')}")
        return jump.values[0]

    def call(self, graph: Graph, arguments: Sequence[Any]) -> Jump:
        outer, self._values = self._values, {}
        try:
            return self.run(graph, arguments)
        finally:
            self._values = outer

    def run(self, block: Block | Graph, arguments: Sequence[Any] = ()) -> Jump:
        self.bind(block.inputs(), arguments)
        return self.run_nodes(block.nodes())

    def run_nodes(self, nodes: list[Node]) -> Jump:
        for index, node in enumerate(nodes):
            if node.kind() == "core::block":
                self._after[node] = nodes[index + 1 :]
            inputs = [self.read(value) for value in node._inputs()]
            outcome = self.divert(nodes, index, inputs) or self.step(node, inputs)
            if isinstance(outcome, Jump):
                return outcome
            self.bind(node.outputs(), outcome)
        raise AssertionError("a block ends with a terminator")

    def divert(self, nodes: list[Node], index: int, inputs: list[Any]) -> Jump | None:
        """Lets a subclass run the nodes from `index` on in a way of its own."""
        return None

    def ends_in(self, nodes: Sequence[Node], *kinds: str) -> bool:
        """Whether every path from these nodes ends so, perhaps after leaving a `with` block."""

        def ends(way: Node) -> bool:
            after = self._after.get(way._target()) if way.kind() == "core::exit" else None
            return way.kind() in kinds or (after is not None and self.ends_in(after, *kinds))

        return ends(nodes[-1]) and all(map(ends, ways_out(nodes)))

    def cannot_return(self, nodes: Sequence[Node]) -> bool:
        return self.ends_in(nodes, "core::raise", "core::refuse")

    def can_catch(self, node: Node) -> bool:
        """Whether the program can go on after a `core::try` has caught an exception."""
        _, handler = node.blocks()
        return not self.cannot_return(handler.nodes())

    def step(self, node: Node, inputs: list[Any]) -> Jump | list[Any]:
        """The node's outputs, unless it jumps."""
        kind = node.kind()
        if kind in _TERMINATORS:
            return Jump(node, inputs)
        if node.blocks():
            jump = self.run_blocks(node, inputs)
            return jump.values if jump.goes_to(node) else jump
        if kind.startswith("opaque::"):
            return [self.opaque(node, inputs)]
        if (callee := node.callee()) is not None and kind == "core::call":
            jump = self.call(callee, inputs)
            return jump if jump.fails else jump.values
        if kind == "py::unpack":
            return self._unpack(node, inputs[0])
        if kind == "core::assume":
            self._assume(node, inputs[0])
        elif kind == "core::store":
            self.store(node, node._attributes()["slot"], inputs[0])
        else:
            return [self._evaluate(node, kind, inputs)][: len(node.outputs())]
        return []

    def run_blocks(self, node: Node, inputs: list[Any]) -> Jump:
        kind, blocks = node.kind(), node.blocks()
        if kind == "core::loop":
            return self.loop(node, inputs)
        if kind == "core::if":
            return (
                self.run(blocks[not inputs[0]]) if type(inputs[0]) is bool else self.branch(node, inputs[0])
            )
        return self.attempt(node) if kind == "core::try" else self.run(blocks[0])

    def loop(self, node: Node, inputs: list[Any]) -> Jump:
        for _ in range(_MOST_TURNS):
            jump = self.turn(node, inputs)
            if not jump.goes_to(node, "core::repeat"):
                return jump
            inputs = jump.values
        self.fail(node, f"a loop of more than {_MOST_TURNS} turns")

    def turn(self, node: Node, inputs: list[Any]) -> Jump:
        return self.run(node.blocks()[0], inputs)

    def attempt(self, node: Node) -> Jump:
        if self.can_catch(node):
            self.fail(node, "catching an exception", "Use rushlight.trace to keep the example's path")
        return self.run(node.blocks()[0])

    def _assume(self, node: Node, condition: Any) -> None:
        truth = node.attributes()["is"]
        if type(condition) is not bool:
            self.assume(node, condition, truth)
        elif condition != truth:
            self.broken(node)

    def broken(self, assumption: Node) -> None:
        self.fail(assumption, "a path that was not traced", "Trace the model again as it is now")

    def _unpack(self, node: Node, value: Any) -> list[Any]:
        count, star = len(node.outputs()), node._attributes().get("star")
        items = self.unpack(node, value)
        if items is UNKNOWN:
            return [UNKNOWN] * count
        if star is None:
            return [items[index] for index in range(count)]
        after = star + 1 - count
        rest = self.compute(node, Operation(list, (items[star : after or None],), {}))
        return [*(items[index] for index in range(star)), rest, *(items[index] for index in range(after, 0))]

    def _evaluate(self, node: Node, kind: str, inputs: list[Any]) -> Any:
        attributes = node._attributes()
        if kind == "core::constant":
            return UNBOUND if node.outputs()[0].type() == "Unbound" else attributes["value"]
        if kind == "core::undefined":
            return UNBOUND
        if kind == "core::load":
            return self.load(node, attributes["slot"])
        if kind == "py::handle":
            return self._handle(node, attributes["class"])
        try:
            return self.compute(node, operation_of(node, inputs))
        except NoOperationError as error:
            return self.no_operation(node, str(error))

    def no_operation(self, node: Node, what: str) -> Any:
        # A custom operator is exported as its kernel, without what the dispatcher does around that.
        if what in ("`library.records`", "`library.is_batched`", "`library.is_on_meta`"):
            return False
        if what not in (
            "`library.enter`",
            "`library.exit`",
            "`library.note_writes`",
            "`library.require_new`",
        ):
            self.fail(node, what)
        return None

    def load(self, node: Node, slot: int) -> Any:
        if slot not in self.state:
            value = self.compilation.slot(slot, UNBOUND)
            named = next((name for name, one in self.compilation.classes.items() if one is value), None)
            self.state[slot] = self._handle(node, named) if named else self.stand_in(node, value)
        return self.state[slot]

    def _handle(self, node: Node, name: str) -> Any:
        if name not in self._handles:
            form, bases, _, value = node._class(name)
            self._handles[name] = Handle([name, *bases], **({"value": value} if form == "enum" else {}))
        return self._handles[name]
