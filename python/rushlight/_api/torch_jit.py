"""`rushlight.replace_torch_jit`, and the functions and classes that it puts in `torch.jit`."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import torch
from torch import nn

from .. import _core, _files
from .._common.calls import Call, as_arguments
from .._common.copies import copy_with_tensors
from .._files.compiled import Compiled, Destination, file_method
from .._files.loaded import LoadedModule
from .._frontend import markers, old_names, twins
from .._frontend.attributes import Attribute, unwrap_attributes
from .._frontend.prelude.primitives import replaces
from .._torchscript import convert
from . import script as strict
from .lenient import LenientFunction, LenientModule, LenientUnit
from .modules import ModuleView, view_of

#: What `torch.jit` had.
_THEIRS = dict(vars(torch.jit))
_ZIP = b"PK\x03\x04"


def _is_asked_by_torch() -> bool:
    """Of the function that calls this."""
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "torch"


def script(
    obj: Any, optimize: Any = None, _frames_up: int = 0, _rcb: Any = None, example_inputs: Any = None
) -> Any:
    """Compiles a function or a module at its first call. A class or a container is given back as it is."""
    if "script" in _THEIRS and _is_asked_by_torch():
        # It wants a graph of TorchScript's, as for the derivative rules that it registers.
        return _THEIRS["script"](obj, optimize, _frames_up + 1, _rcb, example_inputs)
    if isinstance(obj, (type, Compiled)) or not callable(obj) or twins.is_scripted(obj):
        return obj
    scripted = _lenient(obj)
    if isinstance(example_inputs, Mapping):
        example_inputs = example_inputs.get(obj)
    if isinstance(example_inputs, list) and example_inputs:
        _keep_example(scripted, "forward", Call(as_arguments(example_inputs[0]), {}))
    return scripted


def trace(func: Any, example_inputs: Any = None, *_: Any, example_kwarg_inputs: Any = None, **__: Any) -> Any:
    """`script`, with an example for `save`. Every path is kept, so there is nothing to check."""
    if isinstance(func, type) or not callable(func):
        raise TypeError(f"torch.jit.trace takes a function or a module, not {func!r}")
    if inspect.ismethod(func) and isinstance(func.__self__, nn.Module) and func.__name__ == "forward":
        func = func.__self__
    if isinstance(func, Compiled) or twins.is_scripted(func):
        return func
    traced = _lenient(func)
    _keep_example(traced, "forward", Call(as_arguments(example_inputs), example_kwarg_inputs or {}))
    return traced


def trace_module(
    mod: Any, inputs: Mapping[str, Any], *_: Any, example_inputs_is_kwarg: bool = False, **__: Any
) -> Any:
    """`trace`, with an entry point for each method that `inputs` maps to an example."""
    if not isinstance(mod, nn.Module):
        raise TypeError(f"torch.jit.trace_module takes a module, not a {type(mod).__name__}")
    if isinstance(mod, LoadedModule) or twins.is_scripted(mod):
        return mod
    traced = _lenient(mod._rushlight_unit.owner if isinstance(mod, ModuleView) else mod, inputs)
    for name, one in inputs.items():
        _keep_example(traced, name, Call((), one) if example_inputs_is_kwarg else Call(as_arguments(one), {}))
    return traced


@replaces(script, trace, trace_module)
def _already_being_compiled(obj: Any, *_: Any, **__: Any) -> Any:
    return obj


def _lenient(obj: Any, methods: Iterable[str] = ()) -> Any:
    if not isinstance(obj, nn.Module):
        return LenientFunction(obj)
    unwrap_attributes(obj)
    return view_of(obj, dict.fromkeys(methods), unit_class=LenientUnit)


def _keep_example(compiled: Any, method: str, call: Call) -> None:
    unit = compiled._unit if isinstance(compiled, LenientFunction) else compiled._rushlight_unit
    functions = filter(callable, (*call.args, *call.kwargs.values()))
    # One that cannot be copied is of no use, since compiling runs it on a copy.
    with contextlib.suppress(Exception):
        if method in unit.methods:
            unit.examples[method] = copy_with_tensors(call, kept=functions)


def _ours(scripted: Any) -> Any:
    """In place of what TorchScript itself has compiled."""
    return strict.script(scripted) if twins.is_scripted(scripted) else scripted


def freeze(mod: Any, preserved_attrs: Iterable[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A snapshot of a module in eval mode. It is frozen if all of it compiles, and else a scripted copy."""
    mod = _ours(mod)
    unit = getattr(mod, "_rushlight_unit", None)
    if isinstance(unit, LenientUnit) and not mod.training and not unit.compiles_whole():
        return copy_with_tensors(mod, kept=()).requires_grad_(False)
    return _files.freeze(mod, preserved_attrs)


def optimize_for_inference(mod: Any, other_methods: Iterable[str] | None = None) -> Any:
    return freeze(mod.eval())


def save(m: Any, f: Destination, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """Writes a `.rush` file, whatever its name. What cannot be compiled cannot be saved."""
    _files.save(_ours(m), f, _extra_files)


def load(
    f: Destination,
    map_location: Any = None,
    _extra_files: MutableMapping[str, Any] | None = None,
    _restore_shapes: bool = False,
) -> LoadedModule:
    """Opens a file of ours or of TorchScript's, and tells them apart by their first bytes."""
    if isinstance(f, str | os.PathLike):
        # As TorchScript had it.
        if not os.path.exists(f) or os.path.isdir(f):
            raise ValueError(f"there is no file {os.fspath(f)}")
        with open(f, "rb") as file:
            start = file.read(len(_ZIP))
    else:
        content = file_method(f, "read")()
        start, f = content[: len(_ZIP)], io.BytesIO(content)
    return (convert if start == _ZIP else _files.load)(f, map_location, _extra_files=_extra_files)


class _StandsForTorchs(type):
    """The metaclass of a class of `torch.jit`. Its instances are torch's own, and those of `_ours`.

    torch itself asks so that it can reach the C++ object inside, or refuse what TorchScript could not do,
    such as `functional_call`. Neither is right for ours, so it is told of its own only.
    """

    _ours: tuple[type, ...]
    _torchs: tuple[type, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        if "_ours" not in vars(cls):
            return super().__instancecheck__(instance)
        if _is_asked_by_torch():
            return issubclass(type(instance), cls._torchs)
        return issubclass(type(instance), cls)

    def __getattr__(cls, name: str) -> Any:
        """TorchScript itself reaches its classes' private functions through `torch.jit`."""
        for theirs in vars(cls).get("_torchs", ()):
            return getattr(theirs, name)
        raise AttributeError(f"type object '{cls.__name__}' has no attribute '{name}'")

    def __subclasscheck__(cls, other: type) -> bool:
        if "_ours" not in vars(cls):
            return super().__subclasscheck__(other)
        return issubclass(other, cls._torchs) or all(issubclass(other, base) for base in cls._ours)


def _torchs(*names: str) -> tuple[type, ...]:
    return tuple(_THEIRS[name] for name in names if name in _THEIRS)


class ScriptModule(LenientModule, metaclass=_StandsForTorchs):
    """Every scripted, traced, frozen or loaded module counts as an instance. A subclass is compiled."""

    _ours = (nn.Module, Compiled)
    _torchs = _torchs("ScriptModule")


class RecursiveScriptModule(ScriptModule):
    _ours = (nn.Module, Compiled)
    _torchs = _torchs("RecursiveScriptModule")


class ScriptFunction(metaclass=_StandsForTorchs):
    """Every scripted or traced function counts as an instance."""

    _ours = (strict.ScriptFunction,)
    _torchs = _torchs("ScriptFunction")


def _changes_nothing(*_: Any, **__: Any) -> None:
    """A setting or a pass of TorchScript's."""


def _block_that_changes_nothing(*_: Any, **__: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def _set_fusion_strategy(strategy: Any) -> list[Any]:
    """Gives the earlier one, and there is none."""
    return []


def _last_graph(*_: Any) -> None:
    raise RuntimeError("rushlight keeps no last graph; use rushlight.explain on the compiled object")


#: These make or take compiled code.
_REPLACED: dict[str, Callable[..., Any]] = {
    "script": script,
    "script_method": markers.export,
    "interface": markers.interface,
    "trace": trace,
    "trace_module": trace_module,
    "freeze": freeze,
    "optimize_for_inference": optimize_for_inference,
    "run_frozen_optimizations": _changes_nothing,
    "last_executed_optimized_graph": _last_graph,
    "save": save,
    "load": load,
    "ScriptModule": ScriptModule,
    "RecursiveScriptModule": RecursiveScriptModule,
    "ScriptFunction": ScriptFunction,
}
#: torch's own work as they are, with ours too, so these are only for a torch that has dropped them.
_SUPPLIED: dict[str, Any] = {
    **{name: getattr(markers, name) for name in ("export", "ignore", "unused")},
    **{
        name: getattr(old_names, name.lstrip("_"))
        for name in (
            *("annotate", "fork", "_fork", "wait", "_wait", "Future", "isinstance", "_unwrap_optional"),
            *("is_scripting", "is_tracing", "script_if_tracing", "_script_if_tracing", "optimized_execution"),
        )
    },
    "Attribute": Attribute,
    "Final": typing.Final,
    "_overload": old_names.script_if_tracing,
    "_overload_method": old_names.script_if_tracing,
    "set_fusion_strategy": _set_fusion_strategy,
    "enable_onednn_fusion": _changes_nothing,
    "onednn_fusion_enabled": bool,
    "fuser": _block_that_changes_nothing,
    "strict_fusion": _block_that_changes_nothing,
    "Error": Exception,
    "TracingCheckError": _core.CompileError,
    "TracerWarning": type("TracerWarning", (Warning,), {}),
    "ScriptWarning": type("ScriptWarning", (Warning,), {}),
}


def replace_torch_jit() -> None:
    """Makes `torch.jit.script`, `trace`, `freeze`, `save`, `load` and the rest rushlight's, in this process.

    Call it before importing a library that uses them. Nothing is compiled until it is called, and what cannot
    be compiled runs as Python, with one warning. A second call changes nothing.
    """
    names = vars(torch.jit)
    names.update({**_SUPPLIED, **names, **_REPLACED})
    public = names.setdefault("__all__", [])
    public += [name for name in (*_REPLACED, *_SUPPLIED) if name not in public and not name.startswith("_")]
