"""The decorators that mark code for the compiler. TorchScript's own are understood too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Callable[..., Any] | property)
C = TypeVar("C", bound=type)


def export(method: F) -> F:
    """Makes a module's method another entry point, which shares the module's state and is saved with it."""
    method._rushlight_export = True  # type: ignore[attr-defined]
    return method


def interface(cls: C) -> C:
    """Marks a class as a description. A parameter annotated with it takes any object that has its methods."""
    cls._rushlight_interface = True  # type: ignore[attr-defined]
    return cls


def unused(member: M) -> M:
    """Marks a function or property that compiled calls are not expected to reach.

    Its body is compiled like any other. Where it cannot be, reaching it is an error, and saving is not.
    """
    parts = (member.fget, member.fset) if isinstance(member, property) else (member,)
    for function in filter(None, parts):
        vars(getattr(function, "__func__", function))["_rushlight_unused"] = True
    return member


@overload
def ignore(drop: bool = False, *, drop_on_export: bool = False) -> Callable[[M], M]: ...
@overload
def ignore(drop: M) -> M: ...
def ignore(drop: Any = False, *, drop_on_export: bool = False) -> Any:
    """TorchScript left such a function to Python. Here it is compiled. With `drop`, this is `unused`."""
    if not isinstance(drop, bool):
        return drop
    return unused if drop or drop_on_export else ignore


def is_unused(function: Callable[..., Any]) -> bool:
    marks = vars(function)
    modifier = str(marks.get("_torchscript_modifier", ""))
    return "_rushlight_unused" in marks or modifier.startswith(("unused", "_drop"))


def is_exported(member: object) -> bool:
    function = getattr(member, "function", member) if hasattr(type(member), "bind_plain") else member
    marks = getattr(function, "__dict__", {})
    return "_rushlight_export" in marks or str(marks.get("_torchscript_modifier", "")).startswith("export")


def is_interface(cls: object) -> bool:
    marks = vars(cls) if isinstance(cls, type) else {}
    return any(
        marks.get(mark) for mark in ("_rushlight_interface", "__torch_script_interface__", "_is_protocol")
    )
