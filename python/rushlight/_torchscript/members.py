"""Attributes and calls of modules and objects.

A module is no run-time object. Its attributes are slots, and a method is translated once for each module that
it is called on. Where the code picks a module at run time, the value is the module's number, and each use of
it is a switch.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from . import coercion, slots, stand_ins
from . import type_system as ts
from .definitions import Class, Function
from .errors import UnconvertibleError
from .packed import holds_record
from .program import Context, Slot
from .state import Module
from .type_system import Type
from .unpickling import Foreign
from .writer import ALLOCATES, LOOKS, PURE, RAISES, Value

T = TypeVar("T")


def module_value(cx: Context, module: Module) -> Value:
    return dataclasses.replace(cx.w.constant(module.number), type=module.definition.type, modules=(module,))


def _is_in_tree(cx: Context, value: Value) -> bool:
    return value.type.name == "Module" and not cx.program.restores


def _switch(
    cx: Context, cases: Sequence[T], is_among: Callable[[Sequence[T]], Value], action: Callable[[T], Value]
) -> Value:
    """By halves, so that many cases do not nest deeply."""
    if not cases:
        raise UnconvertibleError("no module or class in the archive has the type that is used")
    if len(cases) == 1:
        return action(cases[0])
    first, second = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return cx.w.choose(
        is_among(first),
        lambda: _switch(cx, first, is_among, action),
        lambda: _switch(cx, second, is_among, action),
    )


def _for_module(cx: Context, value: Value, action: Callable[[Module], Value]) -> Value:
    possible = value.modules or [
        one for one in cx.program.modules if ts.fits(one.definition.type, value.type)
    ]

    def is_among(first: Sequence[Module]) -> Value:
        return cx.w.emit("py::le", [value, cx.w.constant(first[-1].number)], ts.BOOL, RAISES)

    return _switch(cx, sorted(possible, key=lambda module: module.number), is_among, action)


def _class_of(value: Value) -> Class:
    if not isinstance(value.type.of, Class):
        raise UnconvertibleError(f"a {value.type} has no attributes or methods of its own")
    return value.type.of


def _held_type(declared: Type) -> Type:
    """A user may set a float attribute to an int."""
    return ts.union([ts.INT, ts.FLOAT]) if declared == ts.FLOAT else declared


def _slot_of(cx: Context, module: Module, name: str) -> int:
    kinds = _held_type(module.definition.attribute_type(name)).kinds
    return cx.program.slot((module, name), Slot(module.path_to(name), kinds, module.attributes[name]))


def _module_attribute(cx: Context, module: Module, name: str) -> Value:
    if name in module.children:
        # It may be declared as an interface, under which two such attributes can merge.
        return module_value(cx, module.children[name]).as_type(module.definition.attribute_type(name))
    if name in module.definition.constants:
        return cx.program.translator.evaluate(cx, module.definition.constants[name])
    if isinstance(module.attributes.get(name), Foreign):
        return cx.w.undefined(ts.UNKNOWN)
    if holds_record(module.attributes.get(name)):
        return stand_ins.load(cx, (module, name), module.path_to(name), module.attributes[name])
    declared = module.definition.attribute_type(name)
    if declared.holds("Module") and module.attributes[name] is None:
        return cx.w.constant(None)
    held = slots.load(cx, _slot_of(cx, module, name), _held_type(declared))
    return cx.w.emit("py::builtin", [held], ts.FLOAT, PURE, name="float") if declared == ts.FLOAT else held


def get_attribute(cx: Context, owner: Value, name: str) -> Value:
    w = cx.w
    if owner.type == ts.UNKNOWN:
        return owner
    definition = _class_of(owner)
    if owner.type.name == "Record":
        return stand_ins.field(cx, owner, name)
    if _is_in_tree(cx, owner):
        return _for_module(cx, owner, lambda module: _module_attribute(cx, module, name))
    if definition.form == "enum" and name == "value":
        return owner.as_type(owner.type.items[0])
    if definition.form == "enum" and name == "name":
        index = w.emit(
            "py::method", [w.constant(tuple(definition.values.values())), owner], ts.INT, RAISES, name="index"
        )
        return w.emit("py::getitem", [w.constant(tuple(definition.values)), index], ts.STR, RAISES)
    if name in definition.constants:
        return cx.program.translator.evaluate(cx, definition.constants[name])
    declared = definition.attribute_type(name)
    if definition.form == "tuple":
        return w.emit(
            "py::getitem", [owner, w.constant(list(definition.annotations).index(name))], declared, PURE
        )
    return w.emit("py::getattr", [owner], declared, LOOKS, name=name)


def set_attribute(cx: Context, owner: Value, name: str, value: Value) -> None:
    if owner.type == ts.UNKNOWN:
        return
    declared = _class_of(owner).attribute_type(name)
    converted = coercion.coerce(cx, value, declared)
    if not _is_in_tree(cx, owner):
        cx.w.node("py::setattr", [owner, converted], attributes={"name": name})
        return

    def write(module: Module) -> Value:
        if name in module.children or declared.holds("Module"):
            raise UnconvertibleError(f"the code replaces the submodule '{module.path_to(name)}'")
        if declared.holds("Record"):
            raise UnconvertibleError(
                f"{stand_ins.WEIGHTS_ARE_UNPACKED}, and the code sets '{module.path_to(name)}'"
            )
        slots.store(cx, _slot_of(cx, module, name), converted)
        return cx.w.constant(None)

    _for_module(cx, owner, write)


def index_children(cx: Context, container: Value, key: Value) -> Value:
    """A ModuleList or ModuleDict, at an index that is known only at run time."""
    w = cx.w
    if cx.program.restores or not ts.fits(key.type, ts.union([ts.INT, ts.STR])):
        raise UnconvertibleError(f"a module is indexed with a {key.type}")

    def pick(module: Module) -> Value:
        children = module.children
        if key.type == ts.STR:
            pairs = [w.constant(one) for name, child in children.items() for one in (name, child.number)]
            table = w.emit("py::dict", pairs, ts.ANY, ALLOCATES)
        else:
            table = w.constant(tuple(child.number for child in children.values()))
        found = w.emit("py::getitem", [table, key], ts.INT, LOOKS)
        possible = tuple(dict.fromkeys(children.values()))
        return dataclasses.replace(found, type=ts.ANY, modules=possible)

    return _for_module(cx, container, pick)


def call_method(
    cx: Context, owner: Value, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if owner.type == ts.UNKNOWN:
        return owner
    if owner.type.name == "Record":
        raise UnconvertibleError(f"{stand_ins.WEIGHTS_ARE_UNPACKED}, and the code calls their `{name}`")
    definition = _class_of(owner)

    def on(receiver: Value) -> Value:
        return call_function(cx, _class_of(receiver).method(name), [receiver, *arguments], keywords)

    def is_among(classes: Sequence[Class]) -> Value:
        names = tuple(map(cx.program.declare, classes))
        return cx.w.emit("py::is_class", [owner], ts.BOOL, PURE, classes=names)

    if _is_in_tree(cx, owner):
        return _for_module(cx, owner, lambda module: on(module_value(cx, module)))
    if not definition.is_interface:
        return on(owner)
    known = cx.program.definitions.classes.values()
    classes = [one for one in known if one.form in ("object", "module") and ts.fits(one.type, owner.type)]
    return _switch(cx, classes, is_among, lambda one: on(owner.as_type(one.type)))


def call_function(
    cx: Context, function: Function, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    parameters, result = function.parameters, function.result
    found = coercion.match(parameters, arguments, keywords, converting=True)
    if found is None:
        given = ", ".join(str(value.type) for value in [*arguments, *keywords.values()])
        raise UnconvertibleError(f"{function.name} cannot take ({given})")
    values = []
    for parameter in parameters:
        value = found.arguments.get(parameter.name)
        if value is None:
            assert parameter.default is not None
            value = cx.program.translator.evaluate(
                Context(cx.program, cx.translation, function), parameter.default, parameter.type
            )
        values.append(coercion.pass_on(cx, value, parameter.type))
    pairs = zip(values, parameters, strict=True)
    types = tuple(value.type if stand_ins.holds_quantized(value.type) else one.type for value, one in pairs)
    callee = cx.program.translation_of(
        function,
        tuple(value.modules for value in values),
        types if any(map(stand_ins.holds_quantized, types)) else (),
    )
    if callee.result is not None:
        cx.program.translator.translate_pending(cx.program)
        result = callee.result if stand_ins.holds_quantized(callee.result) else result
    cx.translation.callees.append(callee)
    passed = [value for value in values if value.modules is None or len(value.modules) != 1]
    return cx.w.emit("core::call", passed, result, callee=callee.name)


def new_object(cx: Context, definition: Class) -> Value:
    if definition.form != "object":
        raise UnconvertibleError(f"the code makes a {definition.short_name}, which is no plain class")
    attributes = {"class": cx.program.declare(definition), "fields": ()}
    return cx.w.node("py::object", [], [definition.type], ALLOCATES, attributes).outputs[0]


def construct(cx: Context, definition: Class, arguments: list[Value], keywords: Mapping[str, Value]) -> Value:
    if definition.type.name == "Record":
        pairs = zip(arguments, definition.annotations, strict=True)
        parts = [coercion.coerce(cx, value, definition.attribute_type(name)) for value, name in pairs]
        return stand_ins.make(cx, definition.type, parts)
    if definition.form != "tuple":
        made = new_object(cx, definition)
        call_method(cx, made, "__init__", arguments, keywords)
        return made
    fields = list(definition.annotations)
    given = {**dict(zip(fields, arguments, strict=False)), **keywords}
    if given.keys() != set(fields) or len(given) != len(arguments) + len(keywords):
        raise UnconvertibleError(f"a {definition.short_name} is made from the wrong fields")
    items = [coercion.coerce(cx, given[name], definition.attribute_type(name)) for name in fields]
    attributes = {"class": cx.program.declare(definition)}
    return cx.w.node("py::tuple", items, [definition.type], PURE, attributes).outputs[0]
