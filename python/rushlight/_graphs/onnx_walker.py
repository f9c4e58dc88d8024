"""Runs a graph under `torch.export`, which records the operators that torch's ONNX exporter translates."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import torch
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .. import _core
from .._common.compilation import Compilation
from .._core import Block, Node, Value
from .aliases import Aliases, memory_of, over_all_turns
from .examples import UNKNOWN
from .exporter import TRACE_IT, Exporter, slots_used
from .guesses import Guesses
from .operations import MUTABLE, RECORDS_GRADIENTS, Operation, map_leaves, parts_of
from .size_guards import Meaning, SizeGuards
from .symbolic import Template, as_tensor_if_bool, decide, negation, shape_environment, twin_of
from .walker import Jump, Walker, nodes_under, place_of, ways_out

_CONTAINER_MAKERS = ("py::tuple", "py::list", "py::dict", "py::object")
_SIZE_QUESTIONS = ("aten::dim", "aten::size", "aten::numel", "py::len", "py::is_kind")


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
    #: Which of its inputs each result may be.
    sharing: list[set[int]] = dataclasses.field(default_factory=list)

    def run(self, export: Export, operands: Sequence[Any]) -> list[torch.Tensor]:
        """The body, as a function of the ONNX node's inputs."""
        inputs, slots = self.inputs.fill([operands[place] for place in self.places])
        walker = OnnxWalker(self.compilation, export)
        walker.state.update(slots)
        walker._handles = self.handles
        walker.protect([inputs, slots], "its argument or state")
        result = walker.result_of(self.node.callee(), inputs)  # type: ignore[arg-type]
        walker.hand_over(result)
        walker.finish()
        self.results, self.sharing = Template(result), walker.aliases.sharing((inputs, slots), result)
        self.reads, self.stores = walker._read, walker.stores | walker._hidden
        outputs = self.results.leaves
        if not all(isinstance(output, torch.Tensor) for output in outputs):
            walker.fail(self.node, "an opaque node that returns a run-time number", "Return a tensor")
        return outputs


class Export:
    """One export: the grad mode that the program is told, and the opaque calls that operators name."""

    _all: dict[int, tuple[Export, OpaqueCall]] = {}
    _numbers = itertools.count()

    def __init__(self, *, grad_enabled: bool) -> None:
        self.by_number: dict[int, OpaqueCall] = {}
        self._grad_enabled = grad_enabled
        self.grad_mode_matters = False
        #: Of the graph or function that is being made.
        self.guards = SizeGuards()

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


def _parts_used(kind: str, operation: Operation) -> list[Any]:
    """Making or indexing a container does not look into its items."""
    args = operation.args
    if kind in _CONTAINER_MAKERS:
        return []
    compares = kind in ("py::eq", "py::ne", "py::contains", "py::builtin")
    if kind.startswith("py::") and not compares and isinstance(args[0], (tuple, *MUTABLE)):
        return [one for one in args if not isinstance(one, torch.Tensor)]
    return list(parts_of((args, operation.kwargs)))


def _is_pythons(node: Node, args: tuple[Any, ...]) -> bool:
    """Whether Python itself works on run-time numbers, as in `layers[n]`, and no operator of torch."""
    on_tensors = node.kind() != "py::builtin" and any(isinstance(one, torch.Tensor) for one in args[:2])
    return node.kind().startswith("py::") and not on_tensors


def _reads_only_sizes(node: Node, operation: Operation) -> bool:
    is_attribute = node.kind() == "py::getattr" and operation.args[1] in ("shape", "ndim", "dtype", "device")
    return (is_attribute or node.kind() in _SIZE_QUESTIONS) and isinstance(operation.args[0], torch.Tensor)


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
        #: What must not change, by its memory, each with a name for messages.
        self._protected: dict[Hashable, tuple[Any, str]] = {}
        self.aliases = Aliases()
        self._guesses = Guesses(export.guards)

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
                self._protected.setdefault(memory_of(part), (part, what))

    def hand_over(self, value: Any) -> None:
        """For what goes into or out of a branch, a loop or an opaque node."""
        self._require_fresh(list(parts_of(value)))
        self._guesses.rely_on(value)

    def as_result(self, value: Any) -> Any:
        self._require_fresh(list(parts_of(value)))
        return self._guesses.as_result(value)

    def _require_fresh(self, parts: list[Any]) -> None:
        if (write := self.aliases.write_missed_by(parts)) is not None:
            self.fail(
                write,
                "a change that is later read under another name, which a run-time branch, a loop or an "
                "opaque node may have given the value",
                "Change a copy",
            )

    def _note_write(self, node: Node, holder: Any) -> None:
        self.aliases.write(node, holder)
        for memory, (part, what) in self._protected.items():
            if memory == memory_of(holder) or self.aliases.write_missed_by([part]) is not None:
                self.fail(
                    node,
                    f"a change to {what}",
                    "Call eval() if only training does that, or else change a copy",
                )

    def finish(self) -> None:
        for node, condition in self._assumed:
            if condition is None or condition().free_symbols:
                self.fail(node, "an assumption about run-time values, as it has no way to check one")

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
        self._go_to(node)
        if node.kind() == "py::is" and self.aliases.may_be_same(*args):
            self.fail(node, "the identity of what a run-time branch, a loop or an opaque node gives")
        used = _parts_used(node.kind(), operation)
        if not _reads_only_sizes(node, operation):
            self._require_fresh(used)
        versions = [(one, one._version) for one in used if node._writes() and isinstance(one, torch.Tensor)]
        sizes = shape_environment(args) if node.kind().startswith("py::") else None
        known = len(sizes.guards) if sizes is not None else 0
        try:
            with self._export.guards.meaning(Meaning.REQUIREMENT if _is_pythons(node, args) else None):
                result = self._guesses.run(node, Operation(twin_of(target), args, kwargs), used)
        except Exception as error:
            self.fail(node, f"{node.kind()} here ({type(error).__name__}: {first_line(error)})")
        if sizes is not None:
            # Python asked for the example's answer to a question about sizes.
            self._assumed += [
                (node, functools.partial(sizes.replace, one.expr)) for one in sizes.guards[known:]
            ]
        if node._writes() and args and node.kind().startswith("py::") and isinstance(args[0], MUTABLE):
            self._note_write(node, args[0])
        for tensor, version in versions:
            if tensor._version != version:
                self._note_write(node, tensor)
        return result

    def _go_to(self, node: Node) -> None:
        fx_traceback.set_stack_trace([node.source()])
        self._export.guards.place = ": ".join(place_of(node))

    def no_operation(self, node: Node, what: str) -> Any:
        """ONNX has no gradients, so a `torch.autograd.Function` is its forward pass."""
        if what == RECORDS_GRADIENTS:
            return False
        if what == "`autograd.attach`":
            _, outputs, *_ = node.inputs()
            return self.read(outputs)
        if what == "`warnings.warn`" or node.kind() == "core::closure":
            return UNKNOWN
        return super().no_operation(node, what)

    def unpack(self, node: Node, value: Any) -> Any:
        return self.compute(node, Operation(tuple, (value,), {}))

    def assume(self, node: Node, condition: Any, truth: bool) -> None:
        """What would only have raised needs no check, and the inputs' shapes check what fixes sizes."""
        has_example = isinstance(condition, torch.SymBool) and not has_free_unbacked_symbols(condition)
        with self._export.guards.meaning(Meaning.FACT):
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
        sharings: list[list[set[int]]] = []

        def arm(block: Block, truth: bool) -> Callable[..., tuple[Any, ...]]:
            def run(*operands: Any) -> tuple[Any, ...]:
                inner, given = captured.walker(operands)
                with self._export.guards.under(condition, truth):
                    jump = inner.run(block)
                    if rest and jump.goes_to(node):
                        inner.bind(node.outputs(), jump.values)
                        jump = inner.run_nodes(rest)
                    inner.hand_over(jump.values)
                self._absorb(node, inner)
                values = tuple(as_tensor_if_bool(value) for value in jump.values)
                results = Template(values)
                sharings.append(inner.aliases.sharing(given, values))
                ends.append((jump, results))
                first_jump, first_results = ends[0]
                first, form = first_jump.node, first_results.form
                same_way = (first.kind(), first._target()) == (jump.node.kind(), jump.node._target())
                if not same_way or form != results.form or jump.fails:
                    self.fail(
                        node,
                        "a run-time branch or loop whose paths differ in more than their tensors",
                        TRACE_IT,
                    )
                return _fresh(results.leaves)

            return run

        arms = map(arm, node.blocks(), (True, False))
        leaves = self._control(node, torch.ops.higher_order.cond, condition, *arms, tuple(captured.operands))
        _, template = ends[0]
        results = template.fill(leaves)
        self.aliases.link(
            captured.values, results, [set().union(*one) for one in zip(*sharings, strict=True)]
        )
        return Jump(ends[0][0].node, list(results))

    def turn(self, node: Node, inputs: list[Any]) -> Jump:
        """From the first turn whose test is undecided, the loop is an ONNX `Loop`."""
        (body,) = node.blocks()
        nodes = body.nodes()
        if (found := _test_of(node)) is None:
            return self.run(body, inputs)
        place, goes_on = found
        head, test, rest = nodes[:place], nodes[place], nodes[place + 1 :]

        def ask(walker: OnnxWalker, values: Sequence[Any]) -> Any:
            walker.bind(body.inputs(), values)
            for one in head:
                walker.bind(one.outputs(), walker.step(one, [walker.read(value) for value in one._inputs()]))
            return walker.read(test.inputs()[0])

        if decide(ask(self, inputs)) is not None:
            return self.run_nodes([test, *rest])
        captured = _Captured(self, nodes, body.inputs())
        self.hand_over(inputs)
        carried = Template(tuple(inputs), also=int)
        count = len(carried.leaves)
        sharing: list[set[int]] = []

        def condition(*operands: Any) -> Any:
            with self._export.guards.under():
                answer = ask(captured.walker(operands[count:])[0], carried.fill(operands))
            return answer if goes_on else negation(answer)

        def one_turn(*operands: Any) -> tuple[Any, ...]:
            inner, given = captured.walker(operands[count:])
            values = carried.fill(operands)
            inner.protect(values, "what a run-time loop carries")
            with self._export.guards.under():
                ask(inner, values)
                jump = inner.run_nodes(rest)
                inner.hand_over(jump.values)
            self._absorb(node, inner)
            results = Template(tuple(jump.values), also=int)
            if not jump.goes_to(node, "core::repeat") or results.form != carried.form:
                self.fail(node, "a run-time loop that carries more than tensors and ints", TRACE_IT)
            sharing[:] = inner.aliases.sharing((values, given), tuple(jump.values))
            return _fresh(results.leaves)

        arguments = (condition, one_turn, _fresh(carried.leaves), tuple(captured.operands))
        last = carried.fill(self._control(node, torch.ops.higher_order.while_loop, *arguments))
        self.aliases.link((tuple(inputs), captured.values), last, over_all_turns(sharing))
        ask(self, last)
        return self.run(test.blocks()[goes_on])

    def _absorb(self, node: Node, inner: OnnxWalker) -> None:
        inner.finish()
        for store in (inner.stores | inner._hidden).values():
            self.fail(store, "an assignment to an attribute under a run-time branch or loop", TRACE_IT)
        for slot in inner._read:
            self.load(node, slot)

    def _control(self, node: Node, operator: Any, *arguments: Any) -> Any:
        self._go_to(node)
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
        self.hand_over((inputs, slots))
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
        self._go_to(node)
        outputs = OPAQUE(tensors, operands[len(tensors) :], self._export.add(call))
        for slot in call.reads:
            self.load(node, slot)
        for slot, store in call.stores.items():
            if slot in self._read:
                self._fail_across(store)
            self._hidden[slot] = store
        assert call.results is not None
        result = call.results.fill(outputs)
        self.aliases.link((tuple(inputs), slots), result, call.sharing)
        return result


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
        self.values = (tuple(map(outer.read, self._values)), outer.slots_for(nodes))
        outer.hand_over(self.values)
        self._template = Template(self.values)
        passable = (leaf for leaf in self._template.leaves if isinstance(leaf, (torch.Tensor, torch.SymInt)))
        self._passed = {_identity(leaf): leaf for leaf in passable}
        self.operands = [_as_operand(leaf) for leaf in self._passed.values()]

    def walker(self, operands: Sequence[Any]) -> tuple[OnnxWalker, Any]:
        """Also gives what stands for `values` in it."""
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
        return inner, (values, slots)
