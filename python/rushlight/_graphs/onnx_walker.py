"""Runs a graph under `torch.export`, which records the operators that torch's ONNX exporter translates."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .. import _core
from .._compiled import Compilation
from .._core import Block, Node, Value
from .examples import UNKNOWN
from .exporter import TRACE_IT, Exporter, slots_used
from .operations import MUTABLE, RECORDS_GRADIENTS, Operation, map_leaves, parts_of
from .symbolic import TWINS, Template, as_tensor_if_bool, decide, negation, shape_environment
from .walker import Jump, Walker, nodes_under, ways_out


@dataclasses.dataclass
class OpaqueCall:
    """One opaque node, as the export met it."""

    compilation: Compilation
    handles: dict[str, Any]
    node: Node
    #: Of the node's inputs, and of the slots that its body reads.
    inputs: Template
    #: For each of the ONNX node's inputs, which of those leaves it is; and the reverse.
    passed: list[int]
    places: list[int]
    results: Template | None = None
    #: The slots that its body reads as they were, and the assignments that it makes.
    reads: set[int] = dataclasses.field(default_factory=set)
    stores: dict[int, Node] = dataclasses.field(default_factory=dict)
    #: The pairs of an input and an output that share memory.
    aliases: list[tuple[int, int]] = dataclasses.field(default_factory=list)

    def run(self, export: Export, operands: Sequence[Any]) -> list[torch.Tensor]:
        """The body, as a function of the ONNX node's inputs."""
        inputs, slots = self.inputs.fill([operands[place] for place in self.places])
        walker = OnnxWalker(self.compilation, export)
        walker.state.update(slots)
        walker._handles = self.handles
        walker.protect([inputs, slots], "its argument or state")
        self.results = Template(walker.result_of(self.node.callee(), inputs))  # type: ignore[arg-type]
        walker.finish()
        self.reads, self.stores = walker._read, walker.stores | walker._hidden
        outputs = self.results.leaves
        if not all(isinstance(output, torch.Tensor) for output in outputs):
            walker.fail(self.node, "an opaque node that returns a run-time number", "Return a tensor")
        pairs = itertools.product(enumerate(operands), enumerate(outputs))
        self.aliases = [(i, j) for (i, given), (j, made) in pairs if _shares_memory(given, made)]
        return outputs


class Export:
    """One export: the grad mode that the program is told, and the opaque calls that operators name."""

    _all: dict[int, tuple[Export, OpaqueCall]] = {}
    _numbers = itertools.count()

    def __init__(self, *, grad_enabled: bool) -> None:
        self.by_number: dict[int, OpaqueCall] = {}
        self._grad_enabled = grad_enabled
        self.grad_mode_matters = False

    def ask_grad_mode(self) -> bool:
        self.grad_mode_matters = True
        return self._grad_enabled

    def __enter__(self) -> Export:
        return self

    def __exit__(self, *_: object) -> None:
        for number in self.by_number:
            del Export._all[number]

    def add(self, call: OpaqueCall) -> int:
        number = next(Export._numbers)
        self.by_number[number], Export._all[number] = call, (self, call)
        return number


_library = torch.library.Library("rushlight_onnx", "DEF")
_library.define("opaque(Tensor[] tensors, SymInt[] numbers, int call) -> Tensor[]")
OPAQUE = torch.ops.rushlight_onnx.opaque.default


def _opaque_results(tensors: list[torch.Tensor], numbers: list[int], call: int) -> list[torch.Tensor]:
    export, found = Export._all[call]
    return [output.new_empty(output.shape) for output in found.run(export, [*tensors, *numbers])]


torch.library.register_fake(OPAQUE, _opaque_results, lib=_library)


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _shares_memory(a: Any, b: Any) -> bool:
    both = isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)
    return both and a.untyped_storage()._cdata == b.untyped_storage()._cdata


class OnnxWalker(Exporter):
    product = "ONNX"

    def __init__(
        self, compilation: Compilation, export: Export, tensors: Callable[[Any], Any] | None = None
    ) -> None:
        super().__init__(compilation)
        #: The assignments made inside opaque nodes.
        self._hidden: dict[int, Node] = {}
        #: The conditions that must turn out to fix the sizes in them.
        self._assumed: list[tuple[Node, Callable[[], Any] | None]] = []
        self._export = export
        #: Gives the exporter's stand-in for a tensor of the state.
        self._tensors = tensors or (lambda tensor: tensor)
        #: What must not change, each with its version and a name for messages.
        self._protected: list[tuple[Any, int, str]] = []
        self._aliased: list[tuple[Node, torch.Tensor, int]] = []

    def load(self, node: Node, slot: int) -> Any:
        if slot in self._hidden:
            self._fail_across(self._hidden[slot])
        return super().load(node, slot)

    def _fail_across(self, store: Node) -> NoReturn:
        name = store._attributes()["name"]
        self.fail(store, f"an assignment to '{name}' that is seen across an opaque node's edge")

    def protect(self, value: Any, what: str) -> None:
        for part in parts_of(value):
            if isinstance(part, (torch.Tensor, *MUTABLE)):
                self._protected.append((part, getattr(part, "_version", 0), what))

    def finish(self) -> None:
        for node, condition in self._assumed:
            if condition is None or condition().free_symbols:
                self.fail(node, "an assumption about run-time values, as it has no way to check one")
        for node, tensor, version in self._aliased:
            if tensor._version != version:
                self.fail(
                    node,
                    "an opaque node whose result shares memory with an input, and is then changed",
                    "Clone it",
                )

    def stand_in(self, node: Node, value: Any) -> Any:
        value = map_leaves(
            value, lambda leaf: self._tensors(leaf) if isinstance(leaf, torch.Tensor) else leaf
        )
        self.protect(value, f"'{node._attributes()['name']}'")
        return value

    def compute(self, node: Node, operation: Operation) -> Any:
        self.refuse_changes_to_state(node, operation)
        target, args, kwargs = operation
        name = node._attributes().get("name", "") if node.kind() == "py::builtin" else ""
        if name == "torch.is_grad_enabled":
            return self._export.ask_grad_mode()
        if name and node._writes():
            if name in ("print", "warnings.warn", "torch._C._set_grad_enabled"):
                return None  # None of them changes a result.
            if "autocast" not in name or (name == "torch.set_autocast_enabled" and args[-1]):
                self.fail(node, f"`{name}`")
        fx_traceback.set_stack_trace([node.source()])
        sizes = shape_environment(args) if node.kind().startswith("py::") else None
        known = len(sizes.guards) if sizes is not None else 0
        try:
            result = Operation(TWINS.get(target, target), args, kwargs).run()
        except Exception as error:
            self.fail(node, f"{node.kind()} here ({type(error).__name__}: {first_line(error)})")
        if sizes is not None:
            # Python asked for the example's answer to a question about sizes.
            self._assumed += [
                (node, functools.partial(sizes.replace, one.expr)) for one in sizes.guards[known:]
            ]
        if node._writes():
            changed = (
                args[0] if args and node.kind().startswith("py::") and isinstance(args[0], MUTABLE) else None
            )
            for part, version, what in self._protected:
                if part is changed or getattr(part, "_version", 0) != version:
                    self.fail(
                        node,
                        f"a change to {what}",
                        "Call eval() if only training does that, or else change a copy",
                    )
        return result

    def no_operation(self, node: Node, what: str) -> Any:
        """ONNX has no gradients, so a `torch.autograd.Function` is its forward pass."""
        if what == RECORDS_GRADIENTS:
            return False
        if what == "`autograd.attach`":
            return self.read(node.inputs()[1])
        if what == "`warnings.warn`" or node.kind() == "core::closure":
            return UNKNOWN
        return super().no_operation(node, what)

    def unpack(self, node: Node, value: Any) -> Any:
        return self.compute(node, Operation(tuple, (value,), {}))

    def assume(self, node: Node, condition: Any, truth: bool) -> None:
        """What would only have raised needs no check, and the inputs' shapes check what fixes sizes."""
        has_example = isinstance(condition, torch.SymBool) and not has_free_unbacked_symbols(condition)
        if has_example and bool(condition) != truth:
            self.fail(node, "a path that the example does not take")
        raises = (
            self.ends_in(node.blocks()[truth].nodes(), "core::raise")
            if node.blocks()
            else node._attributes().get("raises")
        )
        if not raises:
            is_size = isinstance(condition, torch.SymBool)
            self._assumed.append((node, (lambda: condition.node.expr) if is_size else None))

    def broken(self, assumption: Node) -> None:
        question = assumption.inputs()[0].node()
        while question is not None and question.kind() in ("py::not", "py::truth"):
            question = question.inputs()[0].node()
        if question is None or f"`{question._attributes().get('name')}`" != RECORDS_GRADIENTS:
            super().broken(assumption)

    def step(self, node: Node, inputs: list[Any]) -> Jump | list[Any]:
        if node.kind() in ("core::if", "core::assume") and (decided := decide(inputs[0])) is not None:
            inputs = [decided]
        return super().step(node, inputs)

    def divert(self, nodes: list[Node], index: int, inputs: list[Any]) -> Jump | None:
        node = nodes[index]
        if node.kind() != "core::if" or decide(inputs[0]) is not None:
            return None
        arms = [arm.nodes() for arm in node.blocks()]
        stays = all(
            way._target() == node or self.cannot_return([way]) for arm in arms for way in ways_out(arm)
        )
        if stays or any(map(self.cannot_return, arms)):
            return None
        return self._fork(node, inputs[0], nodes[index + 1 :])

    def branch(self, node: Node, condition: Any) -> Jump:
        return self.as_check(node, condition) or self._fork(node, condition, [])

    def _fork(self, node: Node, condition: Any, rest: list[Node]) -> Jump:
        """An ONNX `If`. Where an arm jumps further than the node, `rest` joins the arms."""
        captured = _Captured(self, [node, *rest])
        ends: list[tuple[Jump, Template]] = []

        def arm(block: Block) -> Callable[..., tuple[Any, ...]]:
            def run(*operands: Any) -> tuple[Any, ...]:
                inner = captured.walker(operands)
                jump = inner.run(block)
                if rest and jump.goes_to(node):
                    inner.bind(node.outputs(), jump.values)
                    jump = inner.run_nodes(rest)
                self._absorb(node, inner)
                results = Template([as_tensor_if_bool(value) for value in jump.values])
                ends.append((jump, results))
                first, form = ends[0][0].node, ends[0][1].form
                same_way = (first.kind(), first._target()) == (jump.node.kind(), jump.node._target())
                if not same_way or form != results.form or jump.fails:
                    self.fail(
                        node,
                        "a run-time branch or loop whose paths differ in more than their tensors",
                        TRACE_IT,
                    )
                return _fresh(results.leaves)

            return run

        results = self._control(
            node, torch.ops.higher_order.cond, condition, *map(arm, node.blocks()), tuple(captured.operands)
        )
        return Jump(ends[0][0].node, ends[0][1].fill(results))

    def turn(self, node: Node, inputs: list[Any]) -> Jump:
        """From the first turn whose test is undecided, the loop is an ONNX `Loop`."""
        (body,) = node.blocks()
        nodes = body.nodes()
        if (found := _test_of(node)) is None:
            return self.run(body, inputs)
        place, goes_on = found
        head, test, rest = nodes[:place], nodes[place], nodes[place + 1 :]

        def ask(walker: OnnxWalker, values: list[Any]) -> Any:
            walker.bind(body.inputs(), values)
            for one in head:
                walker.bind(one.outputs(), walker.step(one, [walker.read(value) for value in one._inputs()]))
            return walker.read(test.inputs()[0])

        if decide(ask(self, inputs)) is not None:
            return self.run_nodes([test, *rest])
        captured = _Captured(self, nodes, body.inputs())
        carried = Template(inputs, also=int)
        count = len(carried.leaves)

        def condition(*operands: Any) -> Any:
            answer = ask(captured.walker(operands[count:]), carried.fill(operands))
            return answer if goes_on else negation(answer)

        def one_turn(*operands: Any) -> tuple[Any, ...]:
            inner = captured.walker(operands[count:])
            inner.protect(operands[:count], "a tensor that a run-time loop carries")
            ask(inner, carried.fill(operands))
            jump = inner.run_nodes(rest)
            self._absorb(node, inner)
            results = Template(jump.values, also=int)
            if not jump.goes_to(node, "core::repeat") or results.form != carried.form:
                self.fail(node, "a run-time loop that carries more than tensors and ints", TRACE_IT)
            return _fresh(results.leaves)

        arguments = (condition, one_turn, _fresh(carried.leaves), tuple(captured.operands))
        ask(self, carried.fill(self._control(node, torch.ops.higher_order.while_loop, *arguments)))
        return self.run(test.blocks()[goes_on])

    def _absorb(self, node: Node, inner: OnnxWalker) -> None:
        inner.finish()
        for store in (inner.stores | inner._hidden).values():
            self.fail(store, "an assignment to an attribute under a run-time branch or loop", TRACE_IT)
        for slot in inner._read:
            self.load(node, slot)

    def _control(self, node: Node, operator: Any, *arguments: Any) -> Any:
        fx_traceback.set_stack_trace([node.source()])
        try:
            return operator(*arguments)
        except _core.CompileError:
            raise
        except Exception as error:
            self.fail(node, f"this run-time branch or loop ({first_line(error)})", TRACE_IT)

    def slots_for(self, nodes: list[Node]) -> dict[int, Any]:
        """What the nodes may load, without counting it as read."""
        return {slot: Walker.load(self, load, slot) for slot, load in slots_used(nodes, "core::load").items()}

    def opaque(self, node: Node, inputs: list[Any]) -> Any:
        slots = self.slots_for([node])
        template = Template((tuple(inputs), slots))
        leaves, declared = template.leaves, len(Template(inputs).leaves)
        # A slot's tensor is passed only if it is not already among the inputs.
        firsts = [
            i if i < declared else next(j for j, one in enumerate(leaves) if one is leaf)
            for i, leaf in enumerate(leaves)
        ]
        passed = sorted(set(firsts), key=lambda i: (not isinstance(leaves[i], torch.Tensor), i))
        operands = [leaves[i] for i in passed]
        tensors = [one for one in operands if isinstance(one, torch.Tensor)]
        if not tensors or not all(isinstance(one, torch.SymInt) for one in operands[len(tensors) :]):
            self.fail(
                node, "an opaque node that takes no tensor, or a run-time float or bool", "Pass tensors"
            )
        call = OpaqueCall(
            self.compilation, self._handles, node, template, passed, [passed.index(first) for first in firsts]
        )
        fx_traceback.set_stack_trace([node.source()])
        outputs = OPAQUE(tensors, operands[len(tensors) :], self._export.add(call))
        for i, j in call.aliases:
            self._aliased += [(node, one, one._version) for one in (operands[i], outputs[j])]
        for slot in call.reads:
            self.load(node, slot)
        for slot, store in call.stores.items():
            if slot in self._read:
                self._fail_across(store)
            self._hidden[slot] = store
        assert call.results is not None
        return call.results.fill(outputs)


def _fresh(leaves: list[Any]) -> tuple[Any, ...]:
    """torch's control flow wants results that are no views, and have like strides."""
    contiguous = torch.contiguous_format
    return tuple(
        one.clone(memory_format=contiguous) if isinstance(one, torch.Tensor) else one for one in leaves
    )


def _test_of(loop: Node) -> tuple[int, bool] | None:
    """The place of the `while` test, with no effect before it, and the answer on which the loop goes on."""
    for place, node in enumerate(loop.blocks()[0].nodes()):
        if node.kind() == "core::if" and not node.outputs():
            yes, no = (arm.nodes() for arm in node.blocks())
            for truth, stay, leave in ((True, yes, no), (False, no, yes)):
                leaves = all(
                    way.kind() != "core::repeat" and way._target() != node for way in ways_out(leave)
                )
                if stay[0]._target() == node and leaves:
                    return place, truth
        if node._writes() or node.blocks():
            break
    return None


def _identity(leaf: Any) -> Any:
    return leaf.node._expr if isinstance(leaf, torch.SymInt) else id(leaf)


def _as_operand(leaf: Any) -> Any:
    """A size travels in an empty tensor's shape, as the exporter fails on a number that proves fixed."""
    return torch.zeros((0, leaf)) if isinstance(leaf, torch.SymInt) and decide(leaf >= 0) else leaf


class _Captured:
    """What some nodes need from outside them, for a function of its own to take as operands."""

    def __init__(self, outer: OnnxWalker, nodes: list[Node], own: Sequence[Value] = ()) -> None:
        self._outer = outer
        inside = list(nodes_under(nodes))
        made: set[Value] = {*own, *(value for node in inside for value in node.outputs())}
        made.update(value for node in inside for block in node.blocks() for value in block.inputs())
        self._values = list(
            dict.fromkeys(one for node in inside for one in node._inputs() if one not in made)
        )
        slots = outer.slots_for(nodes)
        self._template = Template((tuple(map(outer.read, self._values)), slots))
        passable = (leaf for leaf in self._template.leaves if isinstance(leaf, (torch.Tensor, torch.SymInt)))
        self._passed = {_identity(leaf): leaf for leaf in passable}
        self.operands = [_as_operand(leaf) for leaf in self._passed.values()]

    def walker(self, operands: Sequence[Any]) -> OnnxWalker:
        given = {
            key: operand.shape[1]
            if isinstance(leaf, torch.SymInt) and isinstance(operand, torch.Tensor)
            else operand
            for (key, leaf), operand in zip(self._passed.items(), operands, strict=True)
        }
        values, slots = self._template.fill(
            [given.get(_identity(leaf), leaf) for leaf in self._template.leaves]
        )
        inner = OnnxWalker(self._outer.compilation, self._outer._export)
        inner._handles, inner._after = self._outer._handles, self._outer._after
        inner.state.update(slots)
        inner.bind(self._values, values)
        inner.protect((values, tuple(slots.values())), "what was made outside a run-time branch or loop")
        return inner
