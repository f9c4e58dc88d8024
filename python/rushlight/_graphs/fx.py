"""`rushlight.to_fx`."""

from __future__ import annotations

import dataclasses
import keyword
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx, nn

from .. import _core
from .._common.compilation import Compilation
from .._core import Node
from .context import graph_for
from .exporter import TRACE_IT, Exporter, fingerprint, nodes_reached, slots_used
from .operations import (
    MUTABLE,
    RECORDS_GRADIENTS,
    Operation,
    Record,
    is_kind,
    kind_of,
    kinds_in,
    map_leaves,
    named_tuple,
    parts_of,
)
from .shapes import Shapes
from .walker import Jump, place_of

_SIZES = ("aten::dim", "aten::size", "aten::numel", "py::len")
#: For what works on a container without looking at its items: how many first arguments it does look at.
_LOOKS_AT = {
    **dict.fromkeys(("py::tuple", "py::list", "py::object", "py::slice"), 0),
    **dict.fromkeys(("py::len", "py::iterate", "py::truth", "py::is_kind", "py::is_class", "py::unpack"), 1),
    **dict.fromkeys(("py::getattr", "py::setattr", "py::hasattr"), 1),
    **dict.fromkeys(("append", "appendleft", "clear", "copy", "reverse", "keys", "values", "items"), 1),
    **dict.fromkeys(("list", "tuple", "dict"), 1),
    **dict.fromkeys(("py::getitem", "py::setitem", "py::delitem", "py::add", "py::mul", "py::is"), 2),
    **dict.fromkeys(("extend", "insert", "pop", "popleft", "get", "setdefault", "update"), 2),
}


def to_fx(compilation: Compilation, make_module: Callable[[Compilation, str], nn.Module]) -> fx.GraphModule:
    """`make_module` gives the submodule that runs an opaque node, from its body and its name."""
    graph = graph_for(compilation, inlined=True)
    writer = _Writer(compilation, make_module)
    defaults = graph._defaults()
    with writer.shapes.faking():
        examples = writer.shapes.arguments_for(graph)
    arguments = []
    for position, (value, example) in enumerate(zip(graph.inputs(), examples, strict=True)):
        optional = all(later.name() in defaults for later in graph.inputs()[position:])
        default = {"default_value": defaults[value.name()]} if optional else {}
        placeholder = writer.graph.placeholder(_identifier(value.name()), **default)
        arguments.append(writer.note(placeholder, example, value.type()))
    writer.graph.output(
        writer.argument(map_leaves(writer.result_of(graph, arguments), lambda leaf: leaf, as_loaded=True))
    )
    root = compilation.root
    module = fx.GraphModule(
        writer.attributes, writer.graph, root._get_name() if root is not None else "GraphModule"
    )
    if root is not None:
        module.training = root.training
    return module


def _identifier(name: str) -> str:
    word = re.sub(r"\W+", "_", name) or "value"
    return f"{word}_" if keyword.iskeyword(word) or word == "self" else word


def _is_symbolic(value: Any) -> bool:
    """A tensor here is one of the state, which becomes `get_attr` where it is used."""
    return isinstance(value, (fx.Node, torch.Tensor))


@dataclasses.dataclass
class _Items:
    writer: _Writer
    node: Node
    value: Any

    def __getitem__(self, index: int | slice) -> fx.Node:
        return self.writer.emit(self.node, Operation(operator.getitem, (self.value, index), {}), "Any")


class _Writer(Exporter):
    product = "FX"

    def __init__(
        self, compilation: Compilation, make_module: Callable[[Compilation, str], nn.Module]
    ) -> None:
        super().__init__(compilation)
        self._make_module = make_module
        self.graph = fx.Graph()
        #: What `get_attr` and `call_module` name.
        self.attributes: dict[str, Any] = {}
        self.shapes = Shapes(compilation)
        self._examples: dict[fx.Node, Any] = {}
        self._kinds: dict[fx.Node, frozenset[str]] = {}
        #: The tensor that an operation in place gives back.
        self._aliases: dict[fx.Node, Any] = {}
        self._tensor_names: dict[int, str] = {}
        self._fetched: dict[int, fx.Node] = {}
        self._submodules: dict[str, str] = {}
        #: For each slot, the submodules that use it, with None for the graph itself, and who stores to it.
        self._users: dict[int, set[str | None]] = {}
        self._stored: dict[int, Node] = {}

    def note(self, made: fx.Node, example: Any, kinds: str) -> fx.Node:
        self._examples[made], self._kinds[made] = example, kinds_in(kinds)
        return made

    def _example_of(self, value: Any) -> Any:
        return map_leaves(value, lambda one: self._examples[self.argument(one)] if _is_symbolic(one) else one)

    def _add_attribute(self, wanted: str, value: Any) -> str:
        def is_free(name: str) -> bool:
            nested = (
                f"{name}.".startswith(f"{old}.") or old.startswith(f"{name}.") for old in self.attributes
            )
            first = name.partition(".")[0]
            return not (any(nested) or hasattr(fx.GraphModule, first) or first in ("meta", "training"))

        name, count = ".".join(map(_identifier, wanted.split("."))), 0
        while not is_free(name):
            count += 1
            name = f"{_identifier(wanted)}_{count}"
        self.attributes[name] = value
        return name

    def argument(self, value: Any) -> Any:
        return map_leaves(
            value,
            lambda leaf: self._fetch(leaf) if isinstance(leaf, torch.Tensor) else leaf,
            named=self._make_named,
        )

    def _make_named(self, value: Any) -> fx.Node:
        """FX's own spelling of a named tuple needs its class."""
        made = self.graph.call_function(named_tuple, (type(value).__name__, value._fields, *value))
        return self.note(made, value._make(map(self._example_of, value)), "tuple")

    def _fetch(self, tensor: torch.Tensor) -> fx.Node:
        if id(tensor) not in self._fetched:
            made = self.graph.get_attr(self._add_attribute(self._tensor_names[id(tensor)], tensor))
            with self.shapes.faking():
                self._fetched[id(tensor)] = self.note(made, self.shapes.stand_in(None, tensor), "Tensor")
        return self._fetched[id(tensor)]

    def stand_in(self, node: Node, value: Any) -> Any:
        for part in parts_of(value):
            if isinstance(part, torch.Tensor):
                self._tensor_names.setdefault(id(part), node._attributes()["name"])
        return value

    def emit(self, node: Node, operation: Operation, kinds: str) -> fx.Node:
        target, args, kwargs = operation
        if any(isinstance(part, (Record, set)) for part in parts_of((args, kwargs))):
            self.fail(node, "an object or a set whose use is decided at run time", TRACE_IT)
        sort = "call_method" if isinstance(target, str) else "call_function"
        made = self.graph.create_node(sort, target, self.argument(args), self.argument(kwargs))
        made.stack_trace = node.source()
        example = Operation(target, self._example_of(args), self._example_of(kwargs))
        with self.shapes.faking():
            return self.note(made, self.shapes.compute(node, example), kinds)

    def compute(self, node: Node, operation: Operation) -> Any:
        self.refuse_changes_to_state(node, operation)
        kind, args = node.kind(), operation.args
        if kind in ("py::is_kind", "py::is") and (answer := self._by_kinds(node, args)) is not None:
            return answer
        if self._is_static(node, operation):
            return operation.run()
        if (
            node._writes()
            and args
            and isinstance(args[0], MUTABLE)
            and kind.startswith("py::")
            and kind != "py::builtin"
        ):
            self.fail(node, "a change to a container that depends on run-time values", TRACE_IT)
        made = self.emit(node, operation, node.outputs()[0].type() if len(node.outputs()) == 1 else "Any")
        if args and (node._attributes().get("inplace") or re.fullmatch(r"aten::\w*[^_]_", kind)):
            self._aliases[made] = self._aliases.get(args[0], args[0])
        return made

    def no_operation(self, node: Node, what: str) -> Any:
        if what == RECORDS_GRADIENTS:
            self.fail(node, "a torch.autograd.Function", "Make the module that applies it opaque")
        return super().no_operation(node, what)

    def same_object(self, a: Any, b: Any) -> bool:
        a, b = (self._aliases.get(one, one) if isinstance(one, fx.Node) else one for one in (a, b))
        return a is b

    def _by_kinds(self, node: Node, args: tuple[Any, ...]) -> bool | None:
        def kinds(value: Any) -> frozenset[str]:
            return self._kinds[value] if isinstance(value, fx.Node) else frozenset({kind_of(value)})

        wanted = kinds(args[1]) if node.kind() == "py::is" else kinds_in(args[1])
        if not kinds(args[0]) & wanted:
            return False
        return True if node.kind() == "py::is_kind" and kinds(args[0]) <= wanted else None

    @staticmethod
    def _is_static(node: Node, operation: Operation) -> bool:
        kind, args = node.kind(), operation.args
        name = node._attributes().get("name", "")
        if kind in _SIZES or (kind == "py::getattr" and name in ("shape", "ndim")) or kind == "py::iterate":
            return not any(isinstance(one, fx.Node) for one in (*args, *operation.kwargs.values()))
        if kind == "rushlight::may_relayout" or kind == "rushlight::restore_layout":
            return True
        if not kind.startswith("py::") or (kind == "py::builtin" and (node._writes() or _reads_mode(name))):
            return False
        if kind == "py::dict":
            return not any(map(_is_symbolic, parts_of(args[::2])))
        looks_at = _LOOKS_AT.get(name if kind in ("py::method", "py::builtin") else kind)
        if looks_at is None:
            return not any(map(_is_symbolic, parts_of((args, operation.kwargs))))
        if name in ("keys", "values", "items") and kind == "py::method":
            args = args[1:]
        keys = args[1:looks_at] if kind.endswith("item") or name in ("get", "setdefault", "pop") else ()
        return not any(map(_is_symbolic, (*args[:looks_at], *parts_of(keys))))

    def unpack(self, node: Node, value: Any) -> Any:
        if not _is_symbolic(value):
            return tuple(value)
        if isinstance(value, fx.Node) and not self._kinds[value] <= {"tuple", "list", "Tensor"}:
            value = self.emit(node, Operation(tuple, (value,), {}), "tuple")
        return _Items(self, node, value)

    def bind(self, values: Any, results: Sequence[Any]) -> None:
        super().bind(values, results)
        for value, result in zip(values, results, strict=True):
            if (
                isinstance(result, fx.Node)
                and value.node() is not None
                and value.node().kind() == "py::unpack"
            ):
                self._kinds[result] &= kinds_in(value.type())

    def assume(self, node: Node, condition: Any, truth: bool) -> None:
        if not truth:
            condition = self.graph.call_function(operator.not_, (condition,))
        message = "this call leaves the graph's path at {}: {}".format(*place_of(node))
        self.graph.call_function(torch._assert, (condition, message))

    def branch(self, node: Node, condition: Any) -> Jump:
        """Questions about kinds, and a library's about sizes, get the example's answer and a check."""
        if (jump := self.as_check(node, condition)) is not None:
            return jump
        truth = self._examples[condition]
        test = condition.args[0] if condition.target is operator.not_ else condition
        if type(truth) is not bool or not (node._in_library() or test.target in (is_kind, operator.is_)):
            self.fail(node, "a branch or loop that is decided at run time", TRACE_IT)
        self.assume(node, condition, truth)
        return self.run(node.blocks()[not truth])

    def store(self, node: Node, slot: int, value: Any) -> None:
        super().store(node, slot, value)
        if slot not in self._read:
            self._stored[slot] = node
        self._use(slot, None)

    def step(self, node: Node, inputs: list[Any]) -> Jump | list[Any]:
        if not node.kind().startswith("opaque::"):
            for maker in (value.node() for value in node._inputs()):
                if maker is not None and maker.kind() == "core::load":
                    self._use(maker._attributes()["slot"], None)
        return super().step(node, inputs)

    def _use(self, slot: int, user: str | None) -> None:
        """Each submodule has its own copy of what is no tensor, and its own binding of what is."""
        self._users.setdefault(slot, set()).add(user)
        if len(self._users[slot]) > 1 and slot in self._stored:
            name = self._stored[slot]._attributes()["name"]
            self.fail(
                self._stored[slot], f"an assignment to '{name}' that is seen across an opaque node's edge"
            )

    def opaque(self, node: Node, inputs: list[Any]) -> Any:
        program, positions, slots = node._isolate()
        body = node.callee()
        assert body is not None
        key = node.module_path() + node.kind() + fingerprint(body, lambda slot: slot)
        if key not in self._submodules:
            name = node.module_path() if node._attributes()["module"] else ""
            submodule = self._make_submodule(node, program, slots)
            self._submodules[key] = self._add_attribute(
                name or node.kind().removeprefix("opaque::"), submodule
            )
        target = self._submodules[key]
        self._stored.update(slots_used([node], "core::store"))
        for slot in slots_used([node], "core::load", "core::store"):
            self._use(slot, target)
        arguments = [inputs[position] for position in positions]
        self._require_plain(node, positions, arguments)
        made = self.graph.call_module(target, tuple(self.argument(arguments)))
        made.stack_trace = node.source()
        examples = [self._example_of(value) if i in positions else None for i, value in enumerate(inputs)]
        with self.shapes.faking():
            return self.note(made, self.shapes.opaque(node, examples), node.outputs()[0].type())

    def _require_plain(self, node: Node, positions: list[int], arguments: list[Any]) -> None:
        """FX spells a container out afresh wherever it is used, so a change to one would be lost."""
        if any(isinstance(part, (Record, set)) for part in parts_of(arguments)):
            self.fail(node, "an object or a set as an argument of an opaque node", "Pass its parts")
        if not any(isinstance(part, MUTABLE) for argument in arguments for part in parts_of(argument)):
            return
        for inner in nodes_reached([node]):
            changes = inner._writes() and inner.kind().startswith("py::") and inner.kind() != "py::builtin"
            if changes and kinds_in(inner._inputs()[0].type()) & {"list", "dict"}:
                self.fail(
                    inner, "a change to a container in an opaque node that is given one", "Pass a tuple"
                )

    def _make_submodule(self, node: Node, program: _core.Program, slots: list[int]) -> nn.Module:
        whole, name = self.compilation, node.kind().removeprefix("opaque::")
        owns_state = node._attributes()["module"] or len(node.inputs()) > node._attributes()["arguments"]
        modules = dict(whole.root.named_modules(remove_duplicate=False)) if whole.root is not None else {}
        _core.copy_overrides(whole.program, program)
        part = dataclasses.replace(
            whole,
            program=program,
            sources=[whole.sources[slot] for slot in slots],
            root=modules.get(node.module_path()) if owns_state else None,
            example="",
        )
        return self._make_module(part, name)


def _reads_mode(builtin: str) -> bool:
    return builtin.startswith("torch.") and builtin not in (
        "torch.Size",
        "torch.device",
        "torch.finfo",
        "torch.iinfo",
    )
