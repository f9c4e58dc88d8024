"""Tests against `torch.LongTensor` and its kin, which are no classes of any tensor."""

from __future__ import annotations

from typing import Any

import torch

_TYPED = type(torch.FloatTensor)


def is_instance(value: Any, classes: tuple[Any, ...]) -> bool:
    """`isinstance`, where some of the classes are typed ones."""
    if isinstance(value, tuple([cls for cls in classes if type(cls) is not _TYPED])):
        return True
    return isinstance(value, torch.Tensor) and any(
        value.dtype == cls.dtype
        and value.layout == cls.layout
        and (value.is_cuda if cls.is_cuda else value.is_cpu)
        for cls in classes
        if type(cls) is _TYPED
    )
