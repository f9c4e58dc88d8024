"""The methods that a converted module offers, and how each takes its arguments from a host."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from torch import nn

from .._files.loaded import LoadedModule
from . import coercion, expressions, members, sequences, stand_ins, statements, type_tests
from . import type_system as ts
from .definitions import Function, Parameter
from .errors import UnconvertibleError
from .program import Context, Program, Translation, reached_from
from .state import Module
from .type_system import Type
from .writer import COMPUTES, PURE, VARIES, Value, literal, quote

#: What a caller may pass in place of each type, as TorchScript lets it, and the built-in that converts it.
_ALSO_TAKEN = {
    "float": (ts.INT, "float"),
    "List": (ts.tuple_of([]), "list"),
    "Tuple": (ts.list_of(ts.ANY), "tuple"),
    "Device": (ts.STR, "torch.device"),
}
_DTYPE = Type("ScalarType")
#: Stands for a default that the IR has no literal for.
_OMITTED = Type("Unbound")
_RETURNS_MODULE = "it returns a module, which a host cannot receive"


@dataclasses.dataclass
class Entry:
    #: A submodule's begins with its path.
    name: str
    translation: Translation
    #: The `method` line of the IR.
    declaration: str = ""

    def problems(self) -> list[str]:
        """Why it cannot be an entry point: what is wrong with it, and with all that it calls."""
        return [problem for one in reached_from([self.translation]) for problem in one.problems]


def _offered(module: Module) -> list[Function]:
    definition = module.definition
    hooks = {*definition.listed("forward_hooks"), *definition.listed("forward_pre_hooks")}

    def is_offered(name: str) -> bool:
        if name in hooks or name in ("__setstate__", "__getstate__") or name in module.children:
            return False
        is_special = name.startswith("__") and name.endswith("__")
        return not (is_special and (module.path or is_reserved(name)))

    return [function for name, function in definition.methods.items() if is_offered(name)]


def is_reserved(name: str) -> bool:
    """Whether an attribute or method of that name would break the module that is to hold it."""
    is_machinery = name.startswith("_") and (hasattr(LoadedModule, name) or name in _module_internals())
    return is_machinery or name.startswith("_rushlight") or name in ("forward", "modules", "named_modules")


@functools.cache
def _module_internals() -> frozenset[str]:
    return frozenset(vars(nn.Module()))


def final_attributes(program: Program, module: Module) -> dict[str, object]:
    """The constants of its class, which a host can read. The code holds copies of them."""
    definition, found = module.definition, {}
    if not definition.constants or not definition.methods:
        return {}
    cx = Context(program, program.new_translation(""), next(iter(definition.methods.values())))
    for name, node in definition.constants.items():
        if is_reserved(name) or name in definition.annotations or name in definition.methods:
            continue
        with contextlib.suppress(UnconvertibleError):
            value = expressions.evaluate(cx, node)
            if value.constant is not VARIES:
                found[name] = value.constant
    return found


def entries_of(program: Program, module: Module) -> list[Entry]:
    """Calling a module runs its hooks, and calling its `forward` does not. So those are two entries."""
    found = [_entry(program, module, function, function.name) for function in _offered(module)]
    definition = module.definition
    if "forward" in definition.methods and (
        definition.listed("forward_hooks") or definition.listed("forward_pre_hooks")
    ):
        found.append(_entry(program, module, definition.methods["forward"], "__call__"))
    return found


def _entry(program: Program, module: Module, function: Function, name: str) -> Entry:
    path = module.path_to(name)
    entry = Entry(path, program.new_translation(f"entry.{path}" if module.path else path, module))
    cx = Context(program, entry.translation, function)
    cx.w.location = program.location(function, function.node.lineno, module)
    try:
        own, *parameters = function.parameters
        if name not in ("forward", "__call__") and is_reserved(name):
            raise UnconvertibleError("a module needs that name for itself")
        if any(_may_hold_module(one.type) for one in parameters):
            raise UnconvertibleError("it takes a module, which a host cannot pass")
        if _may_hold_module(function.result):
            raise UnconvertibleError(_RETURNS_MODULE)
        receiver = members.module_value(cx, module)
        takes_dtypes = any(ts.INT in one.type.members for one in parameters) and _makes_dtypes(cx, receiver)
        admitted = [_admit(cx, parameter, takes_dtypes) for parameter in parameters]
        signature = ", ".join(declared for declared, _ in admitted)
        entry.declaration = f"method {quote(entry.name)}({signature}) = @{quote(entry.translation.name)}"
        arguments = {one.name: value for one, (_, value) in zip(parameters, admitted, strict=True)}
        if name == "__call__":
            result = _call_with_hooks(cx, receiver, list(arguments.values()))
            cx.w.node("core::return", [stand_ins.in_torchs_form(cx, result)])
        elif module.path:
            result = members.call_function(cx, function, [receiver], arguments)
            cx.w.node("core::return", [stand_ins.in_torchs_form(cx, result)])
        else:
            # The root's code stands in its entries, where `graph` shows it.
            cx.variables.update({own.name: receiver, **arguments})
            statements.translate_body(cx)
    except UnconvertibleError as error:
        cx.report(error)
    statements.translate_pending(program)
    if not entry.translation.problems and _returns_module_as_any(entry, function):
        cx.report(_RETURNS_MODULE)
    return entry


def _may_hold_module(declared: Type) -> bool:
    """At any depth, the fields of objects included."""
    pending, seen = [declared], set()
    while pending:
        part = pending.pop()
        if part.name == "Module":
            return True
        pending += part.items
        if part.name == "Object" and part.of is not None and part.of not in seen:
            seen.add(part.of)
            for field in part.of.annotations:
                with contextlib.suppress(UnconvertibleError):
                    pending.append(part.of.attribute_type(field))
    return False


def _returns_module_as_any(entry: Entry, function: Function) -> bool:
    """A host would get the module's number."""
    return function.result.holds("Any") and any(one.hides_module for one in reached_from([entry.translation]))


def _makes_dtypes(cx: Context, receiver: Value) -> bool:
    """A dtype is an int to TorchScript, so an int parameter of such a method may be given one."""
    others = [None] * (len(cx.function.parameters) - 1)
    body = cx.program.translation_of(cx.function, (receiver.modules, *others))
    statements.translate_pending(cx.program)
    return any(one.makes_dtypes for one in reached_from([body]))


def _call_with_hooks(cx: Context, receiver: Value, arguments: list[Value]) -> Value:
    assert cx.function.owner is not None
    for name in cx.function.owner.listed("forward_pre_hooks"):
        changed = members.call_method(cx, receiver, name, [sequences.make_tuple(cx, arguments)], {})
        if changed.type.name == "Tuple":
            arguments = sequences.unpack(cx, changed, len(changed.type.items))
        elif changed.type != ts.NONE:
            arguments = [changed]
    result = members.call_function(cx, cx.function, [receiver, *arguments], {})
    for name in cx.function.owner.listed("forward_hooks"):
        changed = members.call_method(cx, receiver, name, [sequences.make_tuple(cx, arguments), result], {})
        result = result if changed.type == ts.NONE else changed
    return result


def _admit(cx: Context, parameter: Parameter, takes_dtypes: bool) -> tuple[str, Value]:
    """Adds a parameter to the entry. Gives its declaration, and its value as the code expects it."""
    w, wanted = cx.w, parameter.type
    kinds = wanted.kinds.split("|")
    conversions = [
        (*_ALSO_TAKEN[member.name], member)
        for member in wanted.members
        if member.name in _ALSO_TAKEN and _ALSO_TAKEN[member.name][0].kinds not in kinds
    ]
    others = [other for other, _, _ in conversions]
    if takes_dtypes and ts.INT in wanted.members:
        others.append(_DTYPE)

    default, spelled, absent = None, "", None
    if parameter.default is not None:
        default = expressions.evaluate_as(cx, parameter.default, wanted)
        known = default.constant
        if (
            default.items is not None
            and others
            and all(item.constant is not VARIES for item in default.items)
        ):
            known = tuple(item.constant for item in default.items)
        if known is VARIES:
            absent = _OMITTED if ts.fits(ts.NONE, wanted) else ts.NONE
        spelled = f" = {literal(known) if absent is None else absent.kinds}"

    taken = Type("Union", (*wanted.members, *others, *([absent] if absent else [])))
    given = w.new_value(taken, parameter.name)
    w.body.parameters.append(given)

    def unless(other: Type, convert: Callable[[], Value], otherwise: Value) -> Value:
        return w.choose(type_tests.has_kind(cx, given, other), convert, otherwise.stored)

    value = given.as_type(wanted)
    for other, builtin, member in conversions:
        effects = PURE if member == ts.FLOAT else COMPUTES
        value = unless(
            other, functools.partial(w.emit, "py::builtin", [given], member, effects, name=builtin), value
        )
    if _DTYPE in others:
        value = unless(_DTYPE, lambda: coercion.to_number(cx, given.as_type(_DTYPE)), value)
    if default is not None and absent is not None:
        value = unless(absent, default.stored, value)
    passing = " keyword" if parameter.keyword_only else ""
    return f"{quote(parameter.name)}: {taken.kinds}{spelled}{passing}", value.as_type(wanted)
