"""Arguments that are records: a host, which has none of the user's classes, gives a dict in their place.

A record whose fields are its attributes is an object at run time. Its *layout* says which class each dict
in the argument stands for.

Another kind keeps its fields in a dict further in, behind `keys()` and `[]`, as a batch of graphs does. The
program takes that dict, and builds the *shell* of objects around it again. See _frontend/prelude/records.py.

docs/format.md specifies how a program lists both. src/bindings/entry.cpp calls `Opened`.
"""

from __future__ import annotations

import enum
import types
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from .stand_ins import Record

#: The class of a dict or None, the layouts of its parts by key or position, and that of any other item.
Layout = tuple[str | None, tuple[tuple[Any, "Layout"], ...], "Layout | None"]

_DEEPEST = 8
_FIXED = (type, enum.Enum, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_NO_SHELL = (dict, list, tuple, torch.Tensor, nn.Module, *_FIXED)


class Shell(NamedTuple):
    """The objects from a record down to the one that holds its fields, without their data."""

    classes: tuple[type, ...]
    #: For each object, its attributes in order: a name, what it is, and a detail.
    #:   fields   the dict of fields
    #:   part     the object with that number
    #:   weak     a weak reference to the object with that number
    #:   fixed    that class, function or member of an enum
    #:   private  any other value, which a call passes under that key, unless it has only the fields
    attributes: tuple[tuple[tuple[str, str, Any], ...], ...]

    def signature(self) -> str:
        def spell(name: str, what: str, detail: Any) -> str:
            if what == "fixed":
                return f"{name}={getattr(detail, '__qualname__', detail)}"
            return name if what == "private" else f"{name}={what}"

        return ".".join(
            f"{cls.__qualname__}({', '.join(sorted(spell(*one) for one in attributes))})"
            for cls, attributes in zip(self.classes, self.attributes, strict=True)
        )


class Contents(NamedTuple):
    shell: Shell
    parts: list[Any]
    fields: dict[Any, Any]
    private: dict[str, Any]


def contents_of(record: Any) -> Contents | None:
    """None unless it has a shell."""
    if isinstance(record, _NO_SHELL) or not hasattr(type(record), "__getitem__"):
        return None
    if not isinstance(getattr(type(record), "keys", None), types.FunctionType):
        return None
    try:
        found = list(_ways_to_fields(record, set(record.keys()), [record]))
    except (LookupError, TypeError):
        return None
    if len(found) != 1:
        return None
    parts, fields = found[0]
    numbers = {id(part): number for number, part in enumerate(parts)}
    private = {}

    def describe(number: int, name: str, value: Any) -> tuple[str, str, Any]:
        if value is fields:
            return name, "fields", None
        if id(value) in numbers:
            return name, "part", numbers[id(value)]
        if type(value) is weakref.ref and id(value()) in numbers:
            return name, "weak", numbers[id(value())]
        if isinstance(value, _FIXED):
            return name, "fixed", value
        private[f"{number}.{name}"] = value
        return name, "private", f"{number}.{name}"

    attributes = tuple(
        tuple(describe(number, *item) for item in vars(part).items()) for number, part in enumerate(parts)
    )
    return Contents(Shell(tuple(map(type, parts)), attributes), parts, fields, private)


def _ways_to_fields(record: Any, keys: set[Any], way: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    for value in getattr(way[-1], "__dict__", {}).values():
        if type(value) is dict:
            if value.keys() == keys and all(record[key] is value[key] for key in keys):
                yield way, value
        elif _may_be_a_part(value) and len(way) < _DEEPEST and not any(value is one for one in way):
            yield from _ways_to_fields(record, keys, [*way, value])


def _may_be_a_part(value: object) -> bool:
    return not isinstance(value, _NO_SHELL) and type(value).__new__ is object.__new__


def layout_of(example: Any, names: Mapping[int, str], depth: int = 0) -> Layout | None:
    """`names` has each class of the program, by its address. None where the example holds no record."""
    if depth > _DEEPEST:
        return None
    name = None
    parts: Iterable[tuple[Any, Any]] = ()
    if isinstance(example, dict):
        parts = [(key, item) for key, item in dict.items(example) if type(key) is str]
    elif isinstance(example, (tuple, list)):
        parts = enumerate(example)
    elif not isinstance(example, (torch.Tensor, *_FIXED)) and (name := names.get(id(type(example)))):
        parts = getattr(example, "__dict__", {}).items()
    layouts = [(key, layout_of(part, names, depth + 1)) for key, part in parts]
    known = tuple((key, layout) for key, layout in layouts if layout is not None)
    if name is None and known:
        _, first = known[0]
        if all(layout == first for _, layout in layouts):
            return None, (), first
    return (name, known, None) if name or known else None


class _Copy(NamedTuple):
    given: Any
    #: What is passed in its place, and what that held before the call.
    made: Any
    before: list[tuple[Any, int]]


class Opened:
    """One call's records, as the program takes them."""

    def __init__(self) -> None:
        self._shells: list[tuple[Contents, dict[str, Any]]] = []
        #: By the address of what was given.
        self._copies: dict[int, _Copy] = {}

    def open(self, argument: Any, form: str | Layout, shell: Shell | None) -> Any:
        """`form` is a layout, or the signature of a shell. `shell` is None in a loaded file."""
        if not isinstance(form, str):
            return self._lay_out(argument, form)
        if shell is None and isinstance(argument, dict):
            return argument
        contents = contents_of(argument)
        if contents is None or not (contents.shell == shell if shell else contents.shell.signature() == form):
            found = type(argument).__name__ if contents is None else contents.shell.signature()
            raise TypeError(f"the code was compiled for {form}, or a dict of its fields, and not for {found}")
        self._shells.append((contents, dict(contents.private)))
        return contents.fields, contents.private

    def _lay_out(self, value: Any, layout: Layout | None) -> Any:
        if layout is None or not (type(value) in (list, tuple) or isinstance(value, dict)):
            return value
        if id(value) in self._copies:
            return self._copies[id(value)].made
        if getattr(value, "original_class_", ""):
            return value
        name, listed, others = layout
        parts = dict(listed)
        items = value.items() if isinstance(value, dict) else enumerate(value)
        inner = {key: self._lay_out(item, parts.get(key, others)) for key, item in items}
        made: Any = inner if isinstance(value, dict) else type(value)(inner.values())
        if name is not None and isinstance(value, dict):
            made = Record(inner)
            made.original_class_ = name
        elif all(item is value[key] for key, item in inner.items()):
            return value
        self._copies[id(value)] = _Copy(value, made, _content(made))
        return made

    def close(self, result: Any) -> Any:
        """Repeats the program's changes on what was given. Gives the result, with that in its place."""
        originals = {id(made): given for given, made, _ in self._copies.values()}
        originals.update((id(contents.fields), contents.parts[0]) for contents, _ in self._shells)
        for given, made, before in self._copies.values():
            if _content(made) != before:
                given.clear()
                if isinstance(given, dict):
                    given.update({key: originals.get(id(item), item) for key, item in made.items()})
                else:
                    given.extend(originals.get(id(item), item) for item in made)
        for contents, private in self._shells:
            for key in {**private, **contents.private}:
                number, _, name = key.partition(".")
                if key in contents.private:
                    vars(contents.parts[int(number)])[name] = contents.private[key]
                else:
                    del vars(contents.parts[int(number)])[name]
        return _with_originals(result, originals)


def _content(container: Any) -> list[tuple[Any, int]]:
    items = container.items() if isinstance(container, dict) else enumerate(container)
    return [(key, id(item)) for key, item in items]


def _with_originals(result: Any, originals: dict[int, Any]) -> Any:
    if type(result) is tuple:
        return tuple(_with_originals(item, originals) for item in result)
    return originals.get(id(result), result)
