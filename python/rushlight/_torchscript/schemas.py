"""What torch's dispatcher says of its operators, in TorchScript's types."""

from __future__ import annotations

import collections
import dataclasses
import functools
from typing import Any

import torch

from .. import _core
from . import type_system as ts
from .definitions import Parameter
from .type_system import Type

_TYPES = {
    "Tensor": ts.TENSOR,
    "Int": ts.INT,
    "SymInt": ts.INT,
    "Float": ts.FLOAT,
    "SymFloat": ts.FLOAT,
    "Bool": ts.BOOL,
    "SymBool": ts.BOOL,
    "Number": ts.NUMBER,
    "Complex": ts.COMPLEX,
    "String": ts.STR,
    "DeviceObj": ts.DEVICE,
    "None": ts.NONE,
    "Any": ts.ANY,
}


@dataclasses.dataclass(frozen=True)
class Schema:
    overload: str
    parameters: list[Parameter]
    results: list[Type]


def _type_of(given: Any) -> Type:
    name = given.kind().removesuffix("Type")
    if name not in ("Optional", "List", "Tuple", "Dict"):
        return _TYPES.get(name, Type(name))
    items = tuple(map(_type_of, given.containedTypes()))
    return ts.union([*items, ts.NONE]) if name == "Optional" else Type(name, items)


def _schema_of(name: str, overload: str) -> Schema:
    schema: Any = torch._C._dispatch_find_schema_or_throw(name, overload).schema()
    parameters = [
        Parameter(
            one.name,
            _type_of(one.real_type),
            keyword_only=one.kwarg_only,
            optional=one.has_default_value(),
            fallback=one.default_value,
            length=one.N or 0,
            aliased=one.alias_info is not None,
        )
        for one in schema.arguments
    ]
    return Schema(overload, parameters, [_type_of(one.real_type) for one in schema.returns])


def _list_overloads() -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for full_name in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = full_name.partition(".")
        found[name].append(overload)
    return found


_overloads_at_first = functools.cache(_list_overloads)


class Dispatcher:
    """A view for one conversion, since libraries of operators may be loaded between two."""

    def __init__(self) -> None:
        self._schemas: dict[str, list[Schema]] = {}
        self._overloads_now = functools.cache(_list_overloads)

    def schemas(self, name: str) -> list[Schema]:
        if name not in self._schemas:
            overloads = _overloads_at_first() if name.startswith("aten::") else self._overloads_now()
            self._schemas[name] = [_schema_of(name, overload) for overload in overloads.get(name, ())]
        return self._schemas[name]


@functools.lru_cache(maxsize=4096)
def reaches_outside(name: str) -> bool:
    """Whether it touches files, the network or processes. Saving refuses those, so that is whom to ask."""
    space, _, short = name.partition("::")
    if space in ("core", "py") or not (name.isascii() and space.isidentifier() and short.isidentifier()):
        return False
    program = _core.Program.parse(f"method f() = @f function @f() {{ %0 = {name}() core::return(%0) }}")
    try:
        _core.Model(program, {}, {}, [_core.SavedModule("", [], [])], []).write(len)
    except _core.ArchiveError:
        return True
    return False
