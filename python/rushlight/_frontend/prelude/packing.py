"""`struct`, for a run-time float that is packed only to be unpacked again, which rounds it."""

from __future__ import annotations

import math
import struct
from typing import Any

import torch

from .constants import run_now
from .primitives import is_concrete, replaces, unsupported

_FORMATS = ("f", "@f", "=f", "<f", ">f", "!f")


class _Packed:
    """There are no bytes at run time."""

    def __init__(self, format: str, number: float) -> None:
        self.format, self.number = format, number

    def _refuse(self, *_: Any) -> Any:
        return unsupported("the bytes of a run-time number exist only in Python", "Use Tensor.view(dtype)")

    __getattr__ = __eq__ = __len__ = __iter__ = __getitem__ = __add__ = __radd__ = __repr__ = _refuse


@replaces(struct.pack)
def pack(format: str, /, *values: Any) -> Any:
    if is_concrete((format, values)):
        return run_now(struct.pack, format, *values)
    if not is_concrete(format) or format not in _FORMATS or len(values) != 1:
        unsupported("`struct.pack` is given values that are known only at run time", "Use Tensor.view(dtype)")
    number = float(values[0])
    rounded = float(torch.tensor(number, dtype=torch.float64, device="cpu").float())
    if math.isinf(rounded) and not math.isinf(number):
        unsupported("this number is too large for `struct.pack` to round", "Clamp it first")
    return _Packed(format, rounded)


@replaces(struct.unpack)
def unpack(format: str, buffer: Any, /) -> Any:
    if isinstance(buffer, _Packed):
        return (buffer.number,) if format == buffer.format else buffer._refuse()
    return run_now(struct.unpack, format, buffer)
