"""Each node that has no blocks, as the Python call that it stands for. src/ir/ops.def is the reference."""

from __future__ import annotations

import builtins
import collections
import functools
import math
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import _core
from .._common.classes import KIND_CLASSES, class_name
from .._common.stand_ins import ATTRIBUTES_FIELD
from .._core import Node

_C: Any = torch._C
_KIND_CLASSES = {
    **KIND_CLASSES,
    "bool": (bool, torch.SymBool),
    "int": (int, torch.SymInt),
    "float": (float, torch.SymFloat),
}


#: What a `torch.autograd.Function` asks after its forward pass.
RECORDS_GRADIENTS = "`autograd.records`"


class NoOperationError(Exception):
    """The node has no counterpart in Python. The message says what it is."""


MUTABLE: tuple[type, ...] = (list, collections.deque, dict, set, types.SimpleNamespace)


class Record(types.SimpleNamespace):
    """An instance of one of the program's classes."""

    __slots__ = ("_classes",)

    def __init__(self, classes: Sequence[str], /, **fields: Any) -> None:
        super().__init__(**fields)
        self._classes = classes


class Handle(Record):
    """One fixed object of the program. A member of an enum has its `value`."""


UNBOUND: Any = Handle(())


class Operation(NamedTuple):
    #: A callable, or the name of a method of the first argument.
    target: Callable[..., Any] | str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        if isinstance(self.target, str):
            return getattr(self.args[0], self.target)(*self.args[1:], **self.kwargs)
        return self.target(*self.args, **self.kwargs)


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and all that it holds at any depth."""
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        yield part
        if isinstance(part, slice):
            pending += [part.step, part.stop, part.start]
        elif isinstance(part, (tuple, list, collections.deque, set, dict, Record)) and id(part) not in seen:
            seen.add(id(part))
            items = vars(part) if isinstance(part, Record) else part
            pending += reversed([*items, *items.values()] if isinstance(items, dict) else [*items])


def map_leaves(
    value: Any,
    change: Callable[[Any], Any],
    *,
    as_loaded: bool = False,
    named: Callable[[Any], Any] = lambda made: made,
) -> Any:
    """A copy of the containers, in which `named` changes each named tuple.

    `as_loaded` makes an object a dict and an enum its value, as a file does.
    """

    def copy(part: Any) -> Any:
        if isinstance(part, Handle):
            return getattr(part, "value", None) if as_loaded else part
        if isinstance(part, Record):
            fields = copy(vars(part))
            return fields if as_loaded else Record(part._classes, **fields)
        if isinstance(part, dict):
            return {key: copy(item) for key, item in part.items()}
        if isinstance(part, (list, collections.deque)):
            return [copy(item) for item in part]
        if isinstance(part, tuple):
            return named(part._make(map(copy, part))) if hasattr(part, "_make") else tuple(map(copy, part))
        if isinstance(part, slice):
            return slice(copy(part.start), copy(part.stop), copy(part.step))
        return change(part)

    return copy(value)


def kind_of(value: Any) -> str:
    found = (kind for kind, classes in _KIND_CLASSES.items() if isinstance(value, classes))
    return "Unbound" if value is UNBOUND else next(found, "object")


def kinds_in(spelling: str) -> frozenset[str]:
    kinds = frozenset(spelling.split("|"))
    return kinds - {"Any"} | {*_KIND_CLASSES, "function", "object"} if "Any" in kinds else kinds


# An FX graph may call the next six.


def is_kind(value: Any, spelling: str) -> bool:
    return kind_of(value) in kinds_in(spelling)


def is_class(value: Any, names: Sequence[str]) -> bool:
    classes = value._classes if isinstance(value, Record) else map(class_name, type(value).__mro__)
    return any(name in names for name in classes)


def iterate(value: Any) -> Any:
    return tuple(value) if isinstance(value, (dict, set, frozenset)) else value


def range_length(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


def named_tuple(name: str, fields: Sequence[str], *items: Any) -> Any:
    return _tuple_class(name, tuple(fields))(*items)


def call_spread(kind: str, attributes: Mapping[str, Any], inputs: Sequence[Any]) -> Any:
    """Runs a call whose number of arguments is known only now."""
    return _call(kind, attributes, inputs).run()


def operation_of(node: Node, inputs: Sequence[Any]) -> Operation:
    kind, attributes = node.kind(), node._attributes()
    space, _, name = kind.partition("::")
    if not _is_known(kind, attributes.get("name", ""), tuple(attributes.get("keywords", ()))):
        raise NoOperationError(f"{kind} {attributes.get('name', '')}".rstrip())
    if kind in ("py::method", "py::builtin") or space not in ("py", "core"):
        spread = (inputs[position] for position in attributes.get("spread", ()))
        if not all(isinstance(items, (tuple, list, torch.Tensor)) for items in spread):
            return Operation(call_spread, (kind, attributes, tuple(inputs)), {})
        return _call(kind, attributes, inputs)
    if name in ("tuple", "list", "dict", "set", "object"):
        return Operation(functools.partial(_make, node, name, attributes), tuple(inputs), {})
    if name in ("getattr", "setattr") and attributes["name"] == ATTRIBUTES_FIELD:
        if name == "getattr":
            raise NoOperationError("an attribute of a list, dict or set that changes with the data")
        # An export returns the items alone.
        return Operation(operator.is_, (None, None), {})
    if name == "setattr" and inputs[1] is UNBOUND:
        return Operation(delattr, (inputs[0], attributes["name"]), {})
    if name in ("getattr", "setattr", "hasattr"):
        return Operation(getattr(builtins, name), (inputs[0], attributes["name"], *inputs[1:]), {})
    if name == "is_kind":
        return Operation(is_kind, (inputs[0], attributes["type"]), {})
    if name == "is_class":
        return Operation(is_class, (inputs[0], attributes["classes"]), {})
    special: dict[str, Any] = {"len": len, "slice": slice, "iterate": iterate, "is": _is}
    in_operator = f"i{name}" if attributes.get("inplace") else name
    target = special.get(name) or getattr(operator, in_operator, None) or getattr(operator, f"{name}_", None)
    if space == "core" or target is None:
        raise NoOperationError("a function value" if name in ("closure", "apply") else kind)
    return Operation(operator.is_ if target is _is and inputs[1] is None else target, tuple(inputs), {})


@functools.lru_cache(maxsize=1024)
def _is_known(kind: str, name: str, keywords: tuple[str, ...]) -> bool:
    """Names may come from a file, which must reach no more of Python than the run time has."""
    if not all(keyword.isidentifier() for keyword in keywords):
        return False
    if kind in ("py::method", "py::builtin") or not kind.startswith(("py::", "core::")):
        return _core.summarize(kind, name, ["Any"], [], False) is not None
    return not name.startswith("__")


def _is(left: Any, right: Any) -> bool:
    by_value = isinstance(left, (int, float, complex, str, torch.device)) and type(left) is type(right)
    return bool(left == right) if by_value else left is right


def _make(node: Node, name: str, attributes: Mapping[str, Any], *items: Any) -> Any:
    named = attributes.get("class", "")
    _, bases, fields, _ = node._class(named) if named else ("", [], [], None)
    if name == "object":
        pairs = zip(attributes["fields"], items, strict=True)
        return Record([named, *bases], **{field: item for field, item in pairs if item is not UNBOUND})
    if name == "tuple":
        return named_tuple(named, fields, *items) if fields else items
    if name == "dict":
        return (collections.OrderedDict if named else dict)(zip(items[::2], items[1::2], strict=True))
    return (
        set(items) if name == "set" else (collections.deque if named == "collections.deque" else list)(items)
    )


@functools.cache
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    short = name.rpartition(".")[2]
    return collections.namedtuple(short if short.isidentifier() else "Fields", fields, rename=True)


def _call(kind: str, attributes: Mapping[str, Any], inputs: Sequence[Any]) -> Operation:
    keywords = attributes.get("keywords", ())
    positional = len(inputs) - len(keywords)
    args: list[Any] = []
    for position, value in enumerate(inputs[:positional]):
        args += value if position in attributes.get("spread", ()) else [value]
    kwargs = dict(zip(keywords, inputs[positional:], strict=True))
    if kind == "py::method":
        listed = attributes["name"] in ("keys", "values", "items")
        return (
            Operation(_list_of, (attributes["name"], *args), {})
            if listed
            else Operation(attributes["name"], tuple(args), kwargs)
        )
    if kind == "py::builtin":
        return Operation(_builtin(attributes["name"]), tuple(args), kwargs)
    if kind.startswith("rushlight::") and kind in _UNPACKED:
        return _UNPACKED[kind](*args)
    return Operation(
        _operator(kind, attributes.get("overload"), attributes.get("method")), tuple(args), kwargs
    )


def _list_of(method: str, receiver: Any) -> Any:
    found = getattr(receiver, method)()
    return found if isinstance(found, torch.Tensor) else list(found)


#: What `freeze` puts in, without the packing.
_UNPACKED: dict[str, Callable[..., Operation]] = {
    "rushlight::conv2d": lambda *args: Operation(torch.conv2d, args[:-1], {}),
    "rushlight::may_relayout": lambda *args: Operation(bool, (), {}),
    "rushlight::restore_layout": lambda *args: Operation(operator.getitem, (args, 0), {}),
}


def _operator(kind: str, overload: str | None, method: bool | None) -> Any:
    space, _, name = kind.partition("::")
    if method:
        # Tensor wraps a few of its base's methods in Python, with other parameters.
        wrapped = name in vars(torch.Tensor) and hasattr(torch.ops.aten, name) and name != "split"
        if not wrapped:
            return name
    elif space == "aten" and not overload:
        bound = getattr(_C._VariableFunctions, name, None)
        homes = (torch,) if bound is not None else (_C._nn, _C._linalg, _C._fft, _C._special)
        for found in (vars(home).get(name) for home in homes):
            if isinstance(found, types.BuiltinFunctionType):
                return found
    packet = getattr(getattr(torch.ops, space), name, None)
    if packet is None:
        raise NoOperationError(kind)
    return getattr(packet, overload) if overload else packet


def _builtin(name: str) -> Any:
    if name == "range":
        return range_length
    if name == "type_name":
        return _type_name
    first, *rest = name.split(".")
    homes = {"math": math, "torch": torch, "operator": operator, "collections": collections}
    found: Any = homes.get(first) if rest else builtins
    for part in rest or [first]:
        found = getattr(found, part, None)
    if found is None:
        raise NoOperationError(f"`{name}`")
    return found


def _type_name(value: Any) -> str:
    return "Tensor" if isinstance(value, torch.Tensor) else type(value).__name__
