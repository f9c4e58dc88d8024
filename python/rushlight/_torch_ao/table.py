"""Which operators are restated, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Function = Callable[..., Any]
T = TypeVar("T", bound=Function)

#: Its number in c10::QEngine.
_QNNPACK = 2
#: By qualified name. A call takes the first that its arguments fit.
RESTATED: dict[str, tuple[Function, ...]] = {}


def _aten(names: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in names.split())


#: These run on the codes of their first argument. Each gives codes, with the same scale and zero point.
MOVE_CODES = _aten(
    """__getitem__ alias channel_shuffle clone contiguous cpu detach expand flatten flip index_select movedim
    narrow permute pixel_shuffle pixel_unshuffle ravel repeat reshape select slice squeeze swapaxes t
    transpose unflatten unsqueeze view"""
)
#: Likewise, but that they take the codes as floats.
PICK_CODES = _aten(
    """max_pool1d max_pool2d max_pool3d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d
    _upsample_nearest_exact3d"""
)
#: Each changes how its first argument views the codes, and gives that argument.
REVIEW_CODES = _aten("squeeze_ t_ transpose_ unsqueeze_")
#: Each gives a sequence of codes.
SPLIT_CODES = _aten("chunk split split_with_sizes unbind")
#: Each gives what it would for the codes.
ASK_CODES = _aten(
    """__len__ device dim is_complex is_contiguous is_cpu is_cuda is_floating_point is_nested is_sparse layout
    len ndim ndimension nelement numel requires_grad shape size stride"""
)


def restates(*names: str) -> Callable[[T], T]:
    def register(function: T) -> T:
        RESTATED.update({name: (*RESTATED.get(name, ()), function) for name in names})
        return function

    return register


def uses_qnnpack() -> bool:
    """That engine rounds in its own way. The others agree, but for results within rounding of a tie."""
    return bool(torch._C._get_qengine() == _QNNPACK)
