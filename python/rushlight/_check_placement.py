"""`check_placement`. It runs the compiled program on torch's fake tensors, which have no elements."""

from __future__ import annotations

import contextlib
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from . import _core
from ._loaded import LoadedModule
from ._result import state_in
from ._script import example_call, script
from ._unit import Method

#: For a size that depends on elements. A size of 1 would broadcast, and could be squeezed away.
_GUESSED_SIZE = 2
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_READS_ELEMENTS = torch.Tag.data_dependent_output


class _Guessing(TorchDispatchMode):
    """Makes up the numbers and sizes that fake tensors leave open, and counts how often."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default:
            self.count += 1
            dtype = args[0].dtype
            return 1j if dtype.is_complex else 1.0 if dtype.is_floating_point else dtype is torch.bool or 1
        if _READS_ELEMENTS in func.tags and [str(result.type) for result in func._schema.returns] == ["bool"]:
            self.count += 1
            return True
        result = func(*args, **(kwargs or {}))
        if not any(map(_is_open, tree_leaves(result))):
            return result
        self.count += 1
        return tree_map(_guess, result)


def _is_open(value: Any) -> bool:
    parts = value.shape if isinstance(value, torch.Tensor) else (value,)
    return any(isinstance(part, _SYMBOLS) for part in parts)


def _guess(value: Any) -> Any:
    if not _is_open(value):
        return value
    if isinstance(value, torch.Tensor):
        return value.new_empty([size if isinstance(size, int) else _GUESSED_SIZE for size in value.shape])
    return True if isinstance(value, torch.SymBool) else 1 if isinstance(value, torch.SymInt) else 1.0


@contextlib.contextmanager
def _simulating() -> Iterator[_Guessing]:
    # These take seconds to import.
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    fake = FakeTensorMode(allow_fallback_kernels=False, allow_non_fake_inputs=True, shape_env=ShapeEnv())
    # It would log each error that it raises.
    log = logging.getLogger(FakeTensorMode.__module__)
    was_disabled, log.disabled = log.disabled, True
    try:
        with fake, _Guessing() as guessing:
            yield guessing
    finally:
        log.disabled = was_disabled


def check_placement(
    m: Any, example_inputs: Any = (), *, example_kwargs: Mapping[str, Any] | None = None
) -> None:
    """Raises a PlacementError at the first operation that would mix devices, and runs no kernel.

    `m` is a module or a function, compiled or not, or an exported method. Only the devices, dtypes and sizes of
    the example count: both arms of a branch on elements are examined. It warns of what it could not examine.
    """
    call = example_call(example_inputs, example_kwargs or {})
    assert call is not None
    if isinstance(m, type) or not callable(m):
        raise TypeError(f"rushlight.check_placement takes a module or a function, not {m!r}")
    if isinstance(m, LoadedModule):
        name, compiled = "forward", m._compilation()
    else:
        method = m if isinstance(m, Method) else script(m)
        method = method if isinstance(method, Method) else method._rushlight_call
        name, compiled = method._name, method._unit.compile_aside(method, call)
    state, arguments = state_in(compiled.sources), (*call.args, *call.kwargs.values())
    with _simulating() as guessing:
        gaps = _core.check_placement(
            compiled.program,
            name,
            arguments,
            list(call.kwargs),
            state,
            compiled.classes,
            lambda: guessing.count,
            isinstance(m, LoadedModule),
        )
    for gap in gaps:
        warnings.warn(f"check_placement did not examine everything: {gap}", stacklevel=2)
