"""Compiled code that runs as Python where it cannot be compiled. `replace_torch_jit` hands out these.

A call is run again as Python only if it has changed nothing yet. So a program that could change something
on its way to a path that was not compiled is never started.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .. import _core
from .._common.calls import Call
from .._common.compilation import Compilation
from .._common.installation import PACKAGE_FOLDER, TORCH_FOLDER
from .._files.compiled import Compiled
from .._frontend.result import Result
from .._frontend.signature import EntryPoint
from .methods import has_hooks
from .opaque import Opaque
from .repeatable import may_write, refusal_after_a_write
from .script import ScriptFunction
from .script_module import CompiledBase
from .unit import Method, Unit

#: Code that needs more compilations than this depends on something that keeps changing.
_MOST_COMPILATIONS = 32
_FOLDERS = (PACKAGE_FOLDER, TORCH_FOLDER)


class _NotStarted(Exception):  # noqa: N818
    """The call is left to Python. With no reason given, later calls are not."""


class LenientMethod(Method):
    _unit: LenientUnit
    _compilations = 0
    #: Why the latest compilation must not be started.
    _obstacle: str | None = None
    #: The reasons of the refused paths in its entries. None of them comes after a change.
    _refusals: frozenset[str] = frozenset()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._name not in self._unit.left_to_python and not torch.compiler.is_compiling():
            try:
                return super().__call__(*args, **kwargs)
            except _NotStarted as reason:
                self._give_up(str(reason))
            except _core.CompileError as error:
                if not self._has_changed_nothing(str(error)):
                    raise
                self._give_up(str(error))
        return self._python()(*args, **kwargs)

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _core.Entry:
        if any(isinstance(one, torch.fx.Proxy) for one in (*args, *kwargs.values())):
            raise _NotStarted
        try:
            self._entry_point(Call(args, kwargs))
        except TypeError:
            raise _NotStarted from None  # Python says what is wrong with the arguments.
        except ValueError as error:
            raise _NotStarted(str(error)) from None
        self._compilations += 1
        if self._compilations > _MOST_COMPILATIONS:
            raise _NotStarted(
                f"it has been compiled {_MOST_COMPILATIONS} times, for objects that keep changing"
            )
        try:
            self._unit.compile_for(self, Call(args, kwargs), runs_next=True)
        except Exception as error:
            raise _NotStarted(str(error) or repr(error)) from None
        self._unit.examples.pop(self._name, None)
        if self._obstacle is not None:
            raise _NotStarted(self._obstacle)
        return self.entries[0]

    def _accept(self, result: Result) -> None:
        self._obstacle = refusal_after_a_write(result.program, self._name) if result.refused else None
        if self._obstacle is None:
            self._refusals |= {message.partition("\n")[0] for message, _ in result.refused}
            super()._accept(result)

    def _entry_point(self, call: Call | None, *, fixing_callables: bool = False) -> EntryPoint:
        """A function value would be compiled in the middle of a call, too late to leave that to Python."""
        return super()._entry_point(call, fixing_callables=True)

    def _has_changed_nothing(self, message: str) -> bool:
        """Whether that holds for a call which ended in a CompileError with this message."""
        before_its_first_line = '\n  File "' not in message
        return (
            before_its_first_line
            or message.partition("\n")[0] in self._refusals
            or not any(may_write(entry.program, self._name) for entry in self.entries)
        )

    def _give_up(self, reason: str) -> None:
        if not reason or self._name in self._unit.left_to_python:
            return
        self._unit.left_to_python.add(self._name)
        owner = self._unit.owner
        name = getattr(owner, "__qualname__", type(owner).__name__)
        name += f".{self._name}" if isinstance(owner, nn.Module) else ""
        warnings.warn(f"rushlight runs {name} as Python: {reason.rstrip()}", stacklevel=_level_of_caller())

    def _python(self) -> Callable[..., Any]:
        owner = self._unit.owner
        if self._attribute is None and isinstance(owner, Compiled) and has_hooks(self._unit.owner):
            return nn.Module.__call__.__get__(owner)  # type: ignore[no-any-return]
        return self._eager_callee(owner)  # type: ignore[no-any-return]


class LenientUnit(Unit):
    method_class = LenientMethod
    may_run_python = True

    def __init__(self, owner: Any, opaque: Opaque | None = None) -> None:
        super().__init__(owner, opaque)
        #: The methods that have given their warning.
        self.left_to_python: set[str] = set()
        #: Each method's example, until it is compiled.
        self.examples: dict[str, Call] = {}

    def sibling(self) -> LenientUnit:
        sibling = LenientUnit(self.owner, self.opaque)
        sibling.left_to_python = self.left_to_python
        return sibling

    def options(self) -> dict[str, Any]:
        return {
            **super().options(),
            "examples": dict(self.examples),
            "left_to_python": set(self.left_to_python),
        }

    def current(self) -> Compilation:
        for name, example in list(self.examples.items()):
            self.compile_for(self.methods[name], example)
            del self.examples[name]
        return super().current()

    def compiles_whole(self) -> bool:
        try:
            self.current()
        except _core.CompileError:
            return False
        return self._latest is not None and not self._latest.refused


class LenientFunction(LenientMethod, ScriptFunction):
    _unit_class = LenientUnit

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """In a class it takes no `self`, as TorchScript's took none."""
        return self


class LenientModule(CompiledBase):
    _rushlight_unit_class = LenientUnit


def _level_of_caller() -> int:
    """The `stacklevel` of the nearest frame that is neither ours nor torch's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_FOLDERS):
        level, frame = level + 1, frame.f_back
    return level
