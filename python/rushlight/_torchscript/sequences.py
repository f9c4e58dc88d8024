"""Makes tuples and lists, and takes them apart."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from . import type_system as ts
from .errors import UnconvertibleError
from .program import Context
from .type_system import Type
from .writer import ALLOCATES, COMPUTES, PURE, VARIES, Value


def common_type(values: Sequence[Value], wanted: Type | None, otherwise: Type) -> Type:
    if wanted is not None and all(ts.fits(value.type, wanted) for value in values):
        return wanted
    return functools.reduce(ts.unify, {value.type: None for value in values}) if values else otherwise


def make_tuple(cx: Context, items: Sequence[Value]) -> Value:
    made = ts.tuple_of(item.type for item in items)
    if all(item.constant is not VARIES for item in items):
        return cx.w.constant(tuple(item.constant for item in items)).as_type(made)
    return cx.w.emit("py::tuple", items, made, PURE)


def make_list(cx: Context, items: Sequence[Value], wanted: Type | None = None) -> Value:
    made = cx.w.emit("py::list", items, ts.list_of(common_type(items, wanted, ts.TENSOR)), ALLOCATES)
    return dataclasses.replace(made, items=tuple(item.stored() for item in items))


def unpack(cx: Context, value: Value, count: int) -> list[Value]:
    if value.type.name in ("Unknown", "Never"):
        return [value] * count
    types = value.type.items * count if value.type.name == "List" else value.type.items
    if value.type.name not in ("List", "Tuple") or len(types) != count:
        raise UnconvertibleError(f"a {value.type} is unpacked into {count} values")
    return cx.w.node("py::unpack", [value], types, COMPUTES).outputs
