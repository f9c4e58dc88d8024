"""Writes one function of IR text. docs/format.md has the grammar."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import type_system as ts
from .errors import UnconvertibleError
from .state import Module
from .type_system import Type

#: In place of a constant, for a value that is known only at run time.
VARIES: Any = object()
#: The effects of a node.
PURE, READS, ALLOCATES, RAISES = "pure", "reads", "allocates", "raises"
LOOKS, COMPUTES = "reads|raises", "reads|raises|allocates"

_ESCAPED = re.compile(r"[^ !#-\[\]-~]")
_SCALAR_TYPES: dict[type, Type] = {
    **ts.PLAIN_TYPES,
    torch.device: ts.DEVICE,
    torch.dtype: Type("ScalarType"),
    torch.layout: Type("Layout"),
    torch.memory_format: Type("MemoryFormat"),
}


def quote(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in found[0].encode(errors="replace"))

    return f'"{_ESCAPED.sub(escape, text)}"'


def literal(value: object) -> str:
    match value:
        case str():
            return quote(value)
        case tuple():
            return f"({''.join(literal(item) + ',' for item in value)})"
        case complex():
            return f"complex({literal(value.real)}, {literal(value.imag)})"
        case int() if not -(2**63) <= value < 2**63:
            raise UnconvertibleError("an integer does not fit in 64 bits")
        case float() if math.isnan(value):
            return "nan"
        case torch.device() | torch.dtype() | torch.layout() | torch.memory_format():
            return f"{type(value).__name__}({quote(str(value).removeprefix('torch.'))})"
    return repr(value)


def is_literal(value: object) -> bool:
    return type(value) in _SCALAR_TYPES


def _type_of_constant(value: object) -> Type:
    if isinstance(value, tuple):
        return ts.tuple_of(map(_type_of_constant, value))
    return _SCALAR_TYPES[type(value)]


@dataclasses.dataclass(frozen=True)
class Value:
    """A value of the IR, and what the translation knows of it."""

    name: str
    type: Type
    constant: Any = VARIES
    #: The modules that it may be. None where only its type says.
    modules: tuple[Module, ...] | None = None
    #: What it was converted from: the dtype behind an int, or the number behind a traced size.
    origin: Value | None = None
    #: The items of a list display, until it is put in a variable.
    items: tuple[Value, ...] | None = None

    def as_type(self, other: Type) -> Value:
        return dataclasses.replace(self, type=other)

    def stored(self) -> Value:
        return self if self.items is None else dataclasses.replace(self, items=None)


@dataclasses.dataclass
class Node:
    head: str
    inputs: list[str]
    outputs: list[Value]
    effects: str = ""
    label: str = ""
    location: int | None = None
    regions: list[Region] = dataclasses.field(default_factory=list)
    #: It is left out if nothing uses its outputs.
    optional: bool = False
    #: What a `core::load` reads.
    slot: int | None = None
    #: It neither changes its inputs nor gives anything that shares their memory.
    only_reads: bool = False


@dataclasses.dataclass
class Region:
    parameters: list[Value] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)


#: Writes one region of a node. It gives the values that leave it by name, or None if it never ends.
Arm = Callable[[], Mapping[str, Value] | None]


class Writer:
    def __init__(self, on_node: Callable[[], None]) -> None:
        self._on_node = on_node
        self._numbers = itertools.count()
        self._constants: dict[str, Node] = {}
        self.body = self._region = Region()
        #: The number of the location that new nodes get.
        self.location: int | None = None
        self.size = 0
        self._declared: dict[str, Type] = {}
        #: The values that an operator may have written to.
        self.changed: set[str] = set()

    def new_value(self, of_type: Type, hint: str = "") -> Value:
        number = next(self._numbers)
        name = f"%{quote(hint)}.{number}" if hint else f"%{number}"
        self._declared[name] = of_type
        return Value(name, of_type)

    def cast(self, value: Value, wanted: Type) -> Value:
        """Code that can never run may cast to what the verifier knows to be impossible."""
        kinds = [set(one.kinds.split("|")) for one in (self._declared[value.name], wanted)]
        if kinds[0] & kinds[1] or (kinds[0] | kinds[1]) & {"Any", "Never"}:
            return value.as_type(wanted)
        self.unreachable()
        self.enclose(self.position() - 1)
        return self.undefined(wanted)

    def node(
        self,
        operation: str,
        inputs: Sequence[Value] = (),
        outputs: Sequence[Type] = (),
        effects: str = "",
        attributes: Mapping[str, object] | None = None,
    ) -> Node:
        """Without `effects`, it has all that its operation may have."""
        self._on_node()
        self.size += 1
        listed = ", ".join(f"{name}={literal(value)}" for name, value in (attributes or {}).items())
        made = Node(
            f"{operation}[{listed}]" if listed else operation,
            [value.name for value in inputs],
            [self.new_value(one) for one in outputs],
            effects,
            location=self.location,
            optional=effects in (PURE, READS, ALLOCATES),
        )
        self._region.nodes.append(made)
        return made

    def emit(
        self, operation: str, inputs: Sequence[Value], result: Type, effects: str = "", **attributes: object
    ) -> Value:
        return self.node(operation, inputs, [result], effects, attributes).outputs[0]

    def make_optional(self, start: int) -> None:
        """The nodes from that position on do nothing but compute their outputs."""
        for node in self._region.nodes[start:]:
            node.optional = True

    def constant(self, value: object) -> Value:
        """Constants stand at the top of the function, so each is in scope everywhere."""
        made = self._at_top(f"core::constant[value={literal(value)}]", _type_of_constant(value))
        return dataclasses.replace(made, constant=value)

    def undefined(self, of_type: Type = ts.NEVER) -> Value:
        return self._at_top("core::undefined", ts.NEVER).as_type(of_type)

    def _at_top(self, head: str, of_type: Type) -> Value:
        if head not in self._constants:
            self._constants[head] = Node(head, [], [self.new_value(of_type)], optional=True)
        return self._constants[head].outputs[0]

    def open(self, operation: str, inputs: Sequence[Value] = ()) -> Node:
        """A node with regions."""
        made = self.node(operation, inputs)
        made.label = f"l{next(self._numbers)}"
        return made

    def position(self) -> int:
        return len(self._region.nodes)

    def enclose(self, start: int) -> None:
        """Puts the nodes from that position on, which end in a terminator, into a block."""
        inner = Region(nodes=self._region.nodes[start:])
        del self._region.nodes[start:]
        self.open("core::block").regions.append(inner)

    def discard(self, made: Node) -> None:
        """Takes back the last node."""
        assert self._region.nodes[-1] is made
        self._region.nodes.pop()

    def jump(self, operation: str, target: Node, values: Sequence[Value] = ()) -> Node:
        made = self.node(operation, values)
        made.label = target.label
        return made

    @contextlib.contextmanager
    def inside(self, owner: Node, parameters: Sequence[Value] = ()) -> Iterator[None]:
        outer, self._region = self._region, Region(list(parameters))
        owner.regions.append(self._region)
        try:
            yield
        finally:
            self._region = outer

    def join(
        self, owner: Node, arms: Sequence[Arm], parameters: Sequence[Sequence[Value]] = ((), ())
    ) -> dict[str, Value] | None:
        """Writes the regions of an If, Block or Try. Gives the values that every way out of it names."""
        exits: list[tuple[Node, Mapping[str, Value]]] = []
        for arm, own in zip(arms, parameters, strict=False):
            with self.inside(owner, own):
                if (values := arm()) is not None:
                    exits.append((self.jump("core::exit", owner), values))
        if not exits:
            self.unreachable()
            return None
        merged = {}
        for name in exits[0][1]:
            given = [values[name] for _, values in exits if name in values]
            if len(given) == len(exits):
                merged[name] = self._merge(owner, [leave for leave, _ in exits], given)
        return merged

    def _merge(self, owner: Node, exits: list[Node], given: list[Value]) -> Value:
        common = ts.NEVER
        for value in given:
            common = ts.unify(common, value.type)
        if all(value.name == given[0].name and value.constant is not VARIES for value in given):
            return given[0].as_type(common)
        output = self.new_value(common)
        owner.outputs.append(output)
        for leave, value in zip(exits, given, strict=True):
            leave.inputs.append(value.name)
        if any(value.modules is None for value in given):
            return output
        modules = dict.fromkeys(module for value in given for module in value.modules or ())
        return dataclasses.replace(output, modules=tuple(modules))

    def unreachable(self) -> None:
        self.node("core::raise", [self.undefined()])

    def choose(self, condition: Value, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
        """`first() if condition else second()`."""
        if condition.constant is not VARIES:
            return first() if condition.constant else second()
        merged = self.join(
            self.open("core::if", [condition]), [lambda: {"": first()}, lambda: {"": second()}]
        )
        assert merged is not None
        return merged[""]

    def exposed_slots(self) -> set[int]:
        """The slots whose values go anywhere but into operators that only read them."""
        nodes = list(_walk(self.body))
        exposed = {name for node in nodes if not node.only_reads for name in node.inputs}
        return {node.slot for node in nodes if node.slot is not None and node.outputs[0].name in exposed}

    def text(self, name: str, stored_slots: Container[int]) -> str:
        lines: list[str] = []
        whole = Region(nodes=[*self._constants.values(), *self.body.nodes])
        _print_backwards(whole, set(), stored_slots, lines)
        heading = f"function @{quote(name)}({_declare(self.body.parameters)}) {{"
        return "\n".join([heading, *reversed(lines), "}"])


def _walk(region: Region) -> Iterator[Node]:
    for node in region.nodes:
        yield node
        for inner in node.regions:
            yield from _walk(inner)


def _declare(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.name}: {value.type.kinds}" for value in values)


def _print_backwards(region: Region, used: set[str], stored_slots: Container[int], lines: list[str]) -> None:
    """From the end, so that a node's uses are known when it is reached."""
    for node in reversed(region.nodes):
        if node.optional and not any(value.name in used for value in node.outputs):
            continue
        used.update(node.inputs)
        for inner in reversed(node.regions):
            lines.append("}")
            _print_backwards(inner, used, stored_slots, lines)
            lines.append(f"{{ ({_declare(inner.parameters)})" if inner.parameters else "{")
        effects = PURE if node.slot is not None and node.slot not in stored_slots else node.effects
        lines.append(
            (f"{_declare(node.outputs)} = " if node.outputs else "")
            + f"{node.head}({', '.join(node.inputs)})"
            + (f" ^{node.label}" if node.label else "")
            + (f" !{effects}" if effects else "")
            + ("" if node.location is None else f" #{node.location}")
        )
