"""`Attribute`, which marks state that the code only reads. TorchScript's own is understood too."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import nn

from .annotations import kinds_of

_MARKS = "_rushlight_attributes"


class Attribute(NamedTuple):
    """`self.name = Attribute(value)` keeps an attribute a run-time value, which a host can set.

    Compiling the module replaces the wrapper by its value.
    `type` says what else a host may set it to.
    """

    value: Any
    type: Any = None


def is_attribute(value: object) -> bool:
    cls = type(value)
    return cls.__name__ == "Attribute" and cls.__module__.startswith(("torch.jit", __name__))


def unwrap_attribute(module: nn.Module, name: str) -> None:
    attributes = vars(module)
    attributes[name], declared = attributes[name]
    kinds = "|".join(sorted(kinds_of(declared) - {"Any", "function"}))
    attributes[_MARKS] = {**attributes.get(_MARKS, {}), name: kinds or "Never"}


def unwrap_attributes(root: nn.Module) -> None:
    for module in root.modules():
        for name in [name for name, value in vars(module).items() if is_attribute(value)]:
            unwrap_attribute(module, name)


def has_marks(value: object) -> bool:
    return _MARKS in vars(value)


def marked_kinds(value: object, name: str) -> str | None:
    """The kinds that a marked attribute was declared with, in the IR's spelling. None if it has no mark."""
    return vars(value)[_MARKS].get(name)  # type: ignore[no-any-return]
