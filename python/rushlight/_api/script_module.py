"""`rushlight.ScriptModule`."""

from __future__ import annotations

from typing import Any

from torch import nn

from .._files.compiled import Compiled
from .._frontend.attributes import is_attribute, unwrap_attribute
from .._frontend.prelude.modules import set_module_attribute
from .._frontend.prelude.primitives import treat
from .modules import DecoratedModule


class _EveryCompiledModule(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is ScriptModule:
            return isinstance(instance, nn.Module) and isinstance(instance, Compiled)
        return super().__instancecheck__(instance)


class CompiledBase(DecoratedModule):
    """A subclass is compiled."""

    def __setattr__(self, name: str, value: Any) -> None:
        """Unwraps an `Attribute` at once, so that the rest of `__init__` can use its value."""
        super().__setattr__(name, value)
        if is_attribute(value):
            unwrap_attribute(self, name)


treat("replace", set_module_attribute, CompiledBase.__setattr__)


class ScriptModule(CompiledBase, metaclass=_EveryCompiledModule):
    """Every scripted, traced, frozen or loaded module counts as an instance. A subclass is compiled."""
