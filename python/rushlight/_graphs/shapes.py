"""Works out dtypes and shapes from the example's, on fake tensors: nothing is computed or changed."""

from __future__ import annotations

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from .._common.compilation import Compilation
from .._core import Graph, Node, Value
from . import examples
from .examples import UNKNOWN
from .operations import MUTABLE, RECORDS_GRADIENTS, Operation, parts_of
from .walker import Jump, Walker

#: A loop is followed turn by turn this far, and then to a fixed point.
_PATIENCE = 32


class TensorType(NamedTuple):
    dtype: torch.dtype | None = None
    shape: tuple[int | None, ...] | None = None

    def __str__(self) -> str:
        if self.dtype is None:
            return ""
        sizes = "..." if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        return f"{str(self.dtype).removeprefix('torch.')}[{sizes}]"

    def join(self, other: TensorType) -> TensorType:
        shape = None
        if self.shape is not None and other.shape is not None and len(self.shape) == len(other.shape):
            shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        return TensorType(self.dtype if self.dtype == other.dtype else None, shape)


def infer(compilation: Compilation, graph: Graph) -> dict[Value, TensorType]:
    """What holds each time that a value is reached, if it may be reached for the example."""
    shapes = Shapes(compilation)
    with shapes.faking():
        shapes.call(graph, shapes.arguments_for(graph))
    return shapes.found


def _join(a: Any, b: Any) -> Any:
    """It gives `a` itself where that covers both."""
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return a if (a.shape, a.dtype, a.device) == (b.shape, b.dtype, b.device) else UNKNOWN
    if type(a) is tuple and type(b) is tuple and len(a) == len(b):
        items = tuple(map(_join, a, b))
        return a if all(x is y for x, y in zip(a, items, strict=True)) else items
    same = a is b or (type(a) is type(b) and isinstance(a, (int, float, str, torch.Size)) and a == b)
    return a if same else UNKNOWN


def _join_jumps(jumps: Sequence[Jump]) -> Jump:
    values = jumps[0].values
    for jump in jumps[1:]:
        values = list(map(_join, values, jump.values))
    return Jump(jumps[0].node, values)


class Shapes(Walker):
    """Takes both arms of a branch that depends on data."""

    def __init__(self, compilation: Compilation) -> None:
        super().__init__(compilation)
        self.found: dict[Value, TensorType] = {}
        self._mode = FakeTensorMode()
        #: The paths that were put aside at a branch, until their target is reached.
        self._waiting: list[Jump] = []
        self._guesses = 0
        #: The containers whose content is no longer known, by identity.
        self._spoiled: dict[int, Any] = {}
        self._running: list[Graph] = []

    @contextlib.contextmanager
    def faking(self) -> Iterator[None]:
        log = logging.getLogger("torch._subclasses.fake_tensor")
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, log, "disabled", log.disabled)
            for device in ("cpu", "cuda"):
                stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
                stack.callback(torch.set_autocast_dtype, device, torch.get_autocast_dtype(device))
            log.disabled = True
            for context in (warnings.catch_warnings(action="ignore"), torch.no_grad(), self._mode):
                stack.enter_context(context)
            yield

    def arguments_for(self, graph: Graph) -> list[Any]:
        root = self.compilation.root
        device = next((weight.device for weight in root.parameters()), None) if root is not None else None
        given = examples.rebuild(
            self.compilation.example, lambda *a, **k: torch.empty(*a, **k, device=device)
        )
        if given:
            given = graph._defaults() | given
        return [given.get(value.name(), UNKNOWN) for value in graph.inputs()]

    def bind(self, values: Sequence[Value], results: Sequence[Any]) -> None:
        super().bind(values, results)
        for value, result in zip(values, results, strict=True):
            is_tensor = isinstance(result, torch.Tensor) and not result.is_nested
            seen = TensorType(result.dtype, tuple(result.shape)) if is_tensor else TensorType()
            self.found[value] = self.found.get(value, seen).join(seen)

    def stand_in(self, node: Node | None, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            plain = value.layout is torch.strided and not (value.is_nested or value.is_quantized)
            return torch.empty(value.shape, dtype=value.dtype, device=value.device) if plain else UNKNOWN
        if type(value) in (tuple, list):
            return type(value)(self.stand_in(node, item) for item in value)
        return value if value is None or isinstance(value, (int, float, str, torch.dtype)) else UNKNOWN

    def store(self, node: Node, slot: int, value: Any) -> None:
        self.state[slot] = _join(self.load(node, slot), value) if self._is_unsure else value

    def compute(self, node: Node, operation: Operation) -> Any:
        kind = node.kind()
        if kind in ("py::tuple", "py::list"):
            return operation.run()
        if kind == "py::builtin" and node._writes() and "set_autocast" not in node._attributes()["name"]:
            return UNKNOWN
        parts = list(parts_of((operation.args, operation.kwargs)))
        first = operation.args[0] if operation.args else None
        changes = node._writes() and isinstance(first, MUTABLE)
        picks = kind == "py::getitem" and type(first) is tuple and type(operation.args[1]) is int
        known = picks or not any(part is UNKNOWN or id(part) in self._spoiled for part in parts)
        if known and not (changes and self._is_unsure):
            with contextlib.suppress(Exception):  # It needs data, or it would raise.
                return operation.run()
        if node._writes():
            self._spoil(first if changes else parts)
        return UNKNOWN

    def _spoil(self, value: Any) -> None:
        self._spoiled.update((id(part), part) for part in parts_of(value) if isinstance(part, MUTABLE))

    def no_operation(self, node: Node, what: str) -> Any:
        if what == RECORDS_GRADIENTS:
            return False
        self._spoil([self.read(value) for value in node._inputs()])
        return UNKNOWN

    def unpack(self, node: Node, value: Any) -> Any:
        items = value if type(value) is tuple else self.compute(node, Operation(tuple, (value,), {}))
        fits = items is not UNKNOWN and len(items) >= len(node.outputs()) - ("star" in node._attributes())
        return items if fits else UNKNOWN

    def assume(self, node: Node, condition: Any, truth: bool) -> None:
        pass

    def broken(self, assumption: Node) -> None:
        pass

    def opaque(self, node: Node, inputs: list[Any]) -> Any:
        jump = self.call(node.callee(), inputs)  # type: ignore[arg-type]
        return UNKNOWN if jump.fails else jump.values[0]

    def step(self, node: Node, inputs: list[Any]) -> Jump | list[Any]:
        callee = node.callee() if node.kind() == "core::call" else None
        if callee is None or callee not in self._running:
            return super().step(node, inputs)
        # What was found in a function that recurses holds only at its first level.
        self._spoil(inputs)
        if self._running.count(callee) == 1:
            with self._guessing():
                self.call(callee, [UNKNOWN] * len(inputs))
        return [UNKNOWN] * len(node.outputs())

    def call(self, graph: Graph, arguments: Sequence[Any]) -> Jump:
        outer, self._waiting = self._waiting, []
        self._running.append(graph)
        with self._guessing(bool(outer)):
            jumps = [super().call(graph, arguments), *self._waiting]
        self._running.pop()
        self._waiting = outer
        return _join_jumps([jump for jump in jumps if not jump.fails] or jumps[:1])

    @property
    def _is_unsure(self) -> bool:
        """Whether what runs now may not run at all, or may run again."""
        return self._guesses > 0 or bool(self._waiting)

    @contextlib.contextmanager
    def _guessing(self, guessing: bool = True) -> Iterator[None]:
        self._guesses += guessing
        yield
        self._guesses -= guessing

    def _either(self, first: Jump, second: Callable[[], Jump]) -> Jump:
        if not first.fails:
            self._waiting.append(first)
        return second()

    def branch(self, node: Node, condition: Any) -> Jump:
        yes, no = node.blocks()
        for taken, other in ((yes, no), (no, yes)):
            if self.cannot_return(other.nodes()):
                return self.run(taken)
        with self._guessing():
            return self._either(self.run(yes), lambda: self.run(no))

    def attempt(self, node: Node) -> Jump:
        body, handler = node.blocks()
        if not self.can_catch(node):
            return self.run(body)
        with self._guessing():
            return self._either(self.run(body), lambda: self.run(handler, [UNKNOWN]))

    def run_blocks(self, node: Node, inputs: list[Any]) -> Jump:
        return self._gather(super().run_blocks(node, inputs), node, "core::exit")

    def _gather(self, jump: Jump, target: Node, kind: str) -> Jump:
        """Joins the paths that go to `target`, if there are any, and puts the others aside."""
        arrived = [one for one in (jump, *self._waiting) if one.goes_to(target, kind)]
        if not arrived:
            return jump
        self._waiting = [one for one in (jump, *self._waiting) if not one.goes_to(target, kind)]
        return _join_jumps(arrived)

    def loop(self, node: Node, inputs: list[Any]) -> Jump:
        turns = 0
        while True:
            with self._guessing(turns >= _PATIENCE):
                jump = self._gather(self.turn(node, inputs), node, "core::repeat")
            if not jump.goes_to(node, "core::repeat"):
                return jump
            turns += 1
            if turns < _PATIENCE:
                inputs = jump.values
                continue
            joined = list(map(_join, inputs, jump.values))
            if turns > _PATIENCE and all(a is b for a, b in zip(inputs, joined, strict=True)):
                # No further turn can differ, so the ways out are all among those put aside.
                return self._waiting.pop() if self._waiting else jump
            inputs = joined
