"""The decorators and wrappers that mark code for the compiler. TorchScript's own are understood too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from torch import nn

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


class Attribute(NamedTuple):
    """`self.name = Attribute(value)` keeps an attribute a run-time value, which a host can set.

    Compiling the module replaces the wrapper by its value.
    """

    value: Any
    type: Any = None


def export(method: F) -> F:
    """Makes a module's method another entry point, which shares the module's state and is saved with it."""
    method._rushlight_export = True  # type: ignore[attr-defined]
    return method


def interface(cls: C) -> C:
    """Marks a class as a description. A parameter annotated with it takes any object that has its methods."""
    cls._rushlight_interface = True  # type: ignore[attr-defined]
    return cls


def is_exported(member: object) -> bool:
    function = getattr(member, "function", member) if hasattr(type(member), "bind_plain") else member
    marks = getattr(function, "__dict__", {})
    return "_rushlight_export" in marks or str(marks.get("_torchscript_modifier", "")).startswith("export")


def is_interface(cls: object) -> bool:
    marks = vars(cls) if isinstance(cls, type) else {}
    return any(
        marks.get(mark) for mark in ("_rushlight_interface", "__torch_script_interface__", "_is_protocol")
    )


def unwrap_attributes(root: nn.Module) -> None:
    for module in root.modules():
        attributes = vars(module)
        for name, value in list(attributes.items()):
            if (
                isinstance(value, tuple)
                and type(value).__name__ == "Attribute"
                and type(value).__module__.startswith(("torch.jit", __name__))
            ):
                attributes[name] = value[0]
                attributes["_rushlight_attributes"] = attributes.get("_rushlight_attributes", frozenset()) | {
                    name
                }
