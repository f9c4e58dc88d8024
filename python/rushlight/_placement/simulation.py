"""A mode in which operators run on torch's fake tensors, which have devices and no elements."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

#: For a size that depends on elements. A size of 1 would broadcast, and could be squeezed away.
_GUESSED_SIZE = 2
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class _Guessing(TorchDispatchMode):
    """Makes up the numbers and sizes that fake tensors leave open, and counts how often."""

    def __init__(self, needs_elements: tuple[type[Exception], ...]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.needs_elements = needs_elements
        self.count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default:
            self.count += 1
            dtype = args[0].dtype
            return 1j if dtype.is_complex else 1.0 if dtype.is_floating_point else dtype is torch.bool or 1
        try:
            result = func(*args, **(kwargs or {}))
        except self.needs_elements:
            self.count += 1
            if [str(returned.type) for returned in func._schema.returns] == ["bool"]:
                return True
            raise NotImplementedError(f"{func} cannot run on tensors that have no elements") from None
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
def simulating() -> Iterator[_Guessing]:
    # These take seconds to import.
    from torch._subclasses import fake_tensor
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    needs_elements = (
        fake_tensor.DataDependentOutputException,
        fake_tensor.DynamicOutputShapeException,
        fake_tensor.UnsupportedOperatorException,
    )
    fake = fake_tensor.FakeTensorMode(
        allow_fallback_kernels=False, allow_non_fake_inputs=True, shape_env=ShapeEnv()
    )
    # It would log each error that it raises.
    log = logging.getLogger(fake_tensor.__name__)
    was_disabled, log.disabled = log.disabled, True
    try:
        with fake, _Guessing(needs_elements) as guessing:
            yield guessing
    finally:
        log.disabled = was_disabled
