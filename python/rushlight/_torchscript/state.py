"""Checks what was unpickled against the types that the code declares, and finds the tree of modules."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .._common.stand_ins import named_tuple
from . import respelling
from . import type_system as ts
from .definitions import Class
from .errors import UnconvertibleError, damaged, past_limit
from .packed import RECORDS, Packed
from .type_system import Type
from .unpickling import LOOSE_QUANTIZED, Foreign, Heap, Instance, definition_of, unusable_weights

_STATE = "__getstate__()"
_DEEPEST = 200
#: A part that is shared counts in each place, since `state_dict` and printing go along every path.
_MOST_MODULES = 100_000
_MOST_VALUES = 50_000_000
_PYTHON_TYPES: dict[type, Type] = {**ts.PLAIN_TYPES, torch.Tensor: ts.TENSOR, torch.device: ts.DEVICE}


class _MismatchError(Exception):
    pass


class Checker:
    """Gives instances their attributes, innermost first, and tuples their field names."""

    def __init__(self, heap: Heap, restore: Callable[[Instance, object], None]) -> None:
        self.heap = heap
        #: Does what an instance's `__setstate__` says.
        self.restore = restore
        self.problems: list[str] = []
        self._done: dict[tuple[int, Type], tuple[object, object]] = {}
        self._open: set[int] = set()
        self._settled: set[Instance] = set()
        self._sizes: dict[int, int] = {}

    def check(self, value: Any, declared: Type, path: str) -> Any:
        try:
            return self._conform(value, declared, path)
        except _MismatchError:
            raise damaged(f"'{path}' should be of type {declared}, and is not") from None

    def _conform(self, value: Any, declared: Type, path: str) -> Any:
        value = self._unpacked(value, declared, path)
        if isinstance(value, RECORDS):
            if not ts.fits(respelling.record_type(type(value)), declared):
                raise _MismatchError
            return value
        if isinstance(value, Foreign):
            self.problems.append(f"{value.problem} (in '{path}')")
            return value
        if type(value) in _PYTHON_TYPES:
            return self._scalar(value, declared)
        key = (id(value), declared)
        if key not in self._done:
            if id(value) in self._open:
                raise damaged(f"'{path}' holds itself")
            if len(self._open) >= _DEEPEST:
                raise past_limit(f"its values nest deeper than {_DEEPEST}")
            self._open.add(id(value))
            fitted = self._first_fit(value, declared, path)
            self._done[key] = (value, fitted)
            self._open.remove(id(value))
            size = self._sizes[id(fitted)] = 1 + sum(
                self._sizes.get(id(part), 1) for part in _parts_of(fitted)
            )
            if size > _MOST_VALUES:
                raise past_limit(f"it has more than {_MOST_VALUES} values and modules")
        _, fitted = self._done[key]
        if fitted is _MismatchError:
            raise _MismatchError
        return fitted

    def _unpacked(self, value: Any, declared: Type, path: str) -> Any:
        if isinstance(value, Packed):
            return value.record
        if isinstance(value, torch.Tensor) and value.is_quantized and not path.endswith(_STATE):
            return Foreign(LOOSE_QUANTIZED)
        if type(value) is not tuple or declared.name != "Record":
            return value
        try:
            return self.heap.unpacker.record_from_call(value)
        except ValueError as error:
            return unusable_weights(error)

    def _scalar(self, value: Any, declared: Type) -> Any:
        for member in declared.members:
            if member.of is not None and member.name == "Enum":
                if type(value) in (int, float, str) and value in member.of.values.values():
                    return value
            elif ts.fits(_PYTHON_TYPES[type(value)], member):
                return value
        raise _MismatchError

    def _first_fit(self, value: Any, declared: Type, path: str) -> Any:
        for member in declared.members:
            try:
                return self._container(value, member, path)
            except _MismatchError:
                continue
        return _MismatchError

    def _container(self, value: Any, declared: Type, path: str) -> Any:
        """Lists and dicts stay the objects that they are, since attributes may share them."""
        anything = declared == ts.ANY
        if isinstance(value, Instance) and ts.fits(definition_of(value).type, declared):
            self._settle(value, path)
        elif isinstance(value, list) and (anything or declared.name == "List"):
            value[:] = [
                self._conform(item, ts.ANY if anything else declared.items[0], path) for item in value
            ]
        elif isinstance(value, dict) and (anything or declared.name == "Dict"):
            keys, items = declared.items or (ts.ANY, ts.ANY)
            value.update(
                {self._conform(k, keys, path): self._conform(v, items, path) for k, v in value.items()}
            )
        elif isinstance(value, tuple) and anything:
            return tuple(self._conform(item, ts.ANY, path) for item in value)
        elif isinstance(value, tuple) and declared.name == "Tuple" and len(value) == len(declared.items):
            parts = [self._conform(item, one, path) for item, one in zip(value, declared.items, strict=True)]
            if declared.of is None:
                return tuple(parts)
            return _tuple_class(declared.of)(*parts)
        else:
            raise _MismatchError
        return value

    def _settle(self, instance: Instance, path: str) -> None:
        if instance in self._settled:
            return
        self._settled.add(instance)
        definition = definition_of(instance)
        prefix = f"{path}." if path else ""
        known = len(self.problems)
        try:
            self._give_attributes(instance, definition, prefix)
        except UnconvertibleError as error:
            if len(self.problems) == known:
                self.problems += [
                    f"{problem} (in '{path or definition.short_name}')" for problem in error.args
                ]
            vars(instance).update(dict.fromkeys(definition.annotations, Foreign("")))
            return
        given = dict(vars(instance))
        vars(instance).clear()
        for name in definition.annotations:
            try:
                declared = definition.attribute_type(name)
            except UnconvertibleError as error:
                self.problems.append(f"{error} (in '{prefix}{name}')")
                vars(instance)[name] = Foreign("")
            else:
                vars(instance)[name] = self.check(given.get(name), declared, prefix + name)

    def _give_attributes(self, instance: Instance, definition: Class, prefix: str) -> None:
        if instance not in self.heap.pickled:
            return  # A `__setstate__` made it, with its attributes.
        state = self.heap.pickled[instance]
        if "__setstate__" in definition.methods:
            parameters = definition.methods["__setstate__"].parameters
            if len(parameters) != 2:
                raise UnconvertibleError("`__setstate__` does not take one state")
            known = len(self.problems)
            state = self.check(state, parameters[1].type, prefix + _STATE)
            if len(self.problems) > known:
                raise UnconvertibleError
            self.restore(instance, state)
        elif isinstance(state, dict) and state.keys() >= definition.annotations.keys():
            vars(instance).update(state)
        else:
            raise damaged(
                f"the attributes of a {definition.short_name} are not those that its class declares"
            )


def _tuple_class(definition: ts.Declared) -> Any:
    name = definition.short_name
    return named_tuple(
        name if name.isascii() and name[0].isupper() else "Result", tuple(definition.annotations)
    )


def type_of_value(value: object, budget: int = 100) -> Type:
    """For the constants, whose types are not declared."""
    if isinstance(value, Instance):
        return definition_of(value).type
    if budget == 0:
        return ts.ANY
    if isinstance(value, tuple):
        return ts.tuple_of(type_of_value(item, budget // (len(value) + 1)) for item in value)
    if isinstance(value, list):
        return ts.list_of(_common_type(value, budget))
    if isinstance(value, dict):
        return Type("Dict", (_common_type(list(value), budget), _common_type(list(value.values()), budget)))
    return _PYTHON_TYPES.get(type(value), ts.UNKNOWN)


def _common_type(items: list[object], budget: int) -> Type:
    inner = budget // (len(items) + 1)
    return ts.union(_PYTHON_TYPES.get(type(item)) or type_of_value(item, inner) for item in items)


@dataclasses.dataclass(eq=False)
class Module:
    number: int
    #: Of its first place in the tree. Empty for the root.
    path: str
    definition: Class
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    children: dict[str, Module] = dataclasses.field(default_factory=dict)

    def path_to(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name


def module_tree(root: Instance, problems: list[str]) -> list[Module]:
    """Each module once, parents first."""
    modules: dict[Instance, Module] = {}
    counts: dict[Instance, int] = {}

    def visit(instance: Instance, path: str) -> Module:
        if instance in modules:
            if instance not in counts:
                raise damaged(f"'{path}' holds itself")
            return modules[instance]
        module = modules[instance] = Module(len(modules), path, definition_of(instance))
        count = 1
        for name, value in vars(instance).items():
            if isinstance(value, Instance) and definition_of(value).form == "module":
                if not name:
                    problems.append(f"a submodule has no name (in '{path or module.definition.short_name}')")
                module.children[name] = visit(value, module.path_to(name))
                count += counts[value]
                continue
            module.attributes[name] = value
            if holds_module(value, set()):
                problems.append(f"a module is kept inside another value (in '{module.path_to(name)}')")
        if count > _MOST_MODULES:
            raise past_limit(f"it has more than {_MOST_MODULES} modules")
        counts[instance] = count
        return module

    visit(root, "")
    return list(modules.values())


def _parts_of(value: object) -> Iterable[object]:
    table = vars(value) if isinstance(value, Instance) else value
    return table.values() if isinstance(table, dict) else table if isinstance(table, list | tuple) else ()


def holds_module(value: object, seen: set[int]) -> bool:
    if type(value) in _PYTHON_TYPES or id(value) in seen:
        return False
    seen.add(id(value))
    is_module = isinstance(value, Instance) and definition_of(value).form == "module"
    return is_module or any(holds_module(part, seen) for part in _parts_of(value))
