"""`rushlight.trace`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import nn

from .._common.calls import Call, as_arguments
from .._files.loaded import LoadedModule, as_loaded
from .._graphs.context import graph_for
from .._graphs.examples import summarize
from .modules import ModuleView, view_of
from .path import Path
from .script import ScriptFunction, another_view, script


def trace(
    obj: Any,
    example_inputs: Any = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    opaque: Iterable[Any] = (),
) -> Any:
    """Compiles a function or a module, whose graph and file are then flat: the example's path alone.

    Sizes stay run-time values, and each branch on the path becomes an assumption. A call that breaks one is
    an error in a loaded file, and in Python it runs the other path. Tracing has no effect on the example,
    the module's state or the random generator.

    `check_trace` runs the flat graph on the example and on each of `check_inputs`, and compares it with the
    whole program. `optimize` and `strict` are `torch.jit.trace`'s, and change nothing.
    """
    if isinstance(obj, type) or not callable(obj):
        what = "a class" if isinstance(obj, type) else f"a {type(obj).__name__}"
        raise TypeError(f"rushlight.trace takes a function or a module, not {what}")
    keywords = {**(example_kwarg_inputs or {}), **(example_kwargs or {})}
    if example_inputs is None and example_kwarg_inputs is None and example_kwargs is None:
        raise TypeError("rushlight.trace needs example_inputs or example_kwarg_inputs")
    example = Call(as_arguments(example_inputs), keywords)
    by_keyword = example_inputs is None
    others = [
        Call((), one) if by_keyword else Call(as_arguments(one), keywords) for one in check_inputs or ()
    ]

    if isinstance(obj, LoadedModule):
        whole = script(obj, opaque=opaque)._compilation()
        whole.example = summarize(
            [value.name() for value in graph_for(whole, inlined=False).inputs()], example
        )
    else:
        traced = script(another_view(obj), example.args, example_kwargs=example.kwargs, opaque=opaque)
        unit = traced._unit if isinstance(traced, ScriptFunction) else traced._rushlight_unit
        if "forward" not in unit.methods:
            raise TypeError(f"{type(obj).__name__} has no forward to trace")
        whole = unit.current()
    path = Path(example, whole)
    flat = path.follow(whole)
    for call in [path.example, *others] if check_trace else ():
        path.check(whole, flat, call, check_tolerance)
    if isinstance(obj, LoadedModule):
        return as_loaded(flat, obj._get_name())
    unit.path = path
    return traced


def trace_module(
    mod: nn.Module,
    inputs: Mapping[str, Any],
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> Any:
    """Compiles a module with each method that `inputs` maps to an example as an entry point.

    The methods keep every path, so there is nothing to check, and the other arguments of
    `torch.jit.trace_module` change nothing.
    """
    if not isinstance(mod, nn.Module) or isinstance(mod, LoadedModule):
        raise TypeError(f"rushlight.trace_module takes a module with its source, not a {type(mod).__name__}")
    view = view_of(mod._rushlight_unit.owner if isinstance(mod, ModuleView) else mod, dict.fromkeys(inputs))
    unit = view._rushlight_unit
    for name, example in inputs.items():
        call = Call((), example) if example_inputs_is_kwarg else Call(as_arguments(example), {})
        unit.compile_for(unit.methods[name], call)
    return view
