"""What stands for a quantized tensor, and for each of torch's classes of packed weights."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor


class Quantized(NamedTuple):
    """A tensor of `quint8`, whose elements are `(codes - zero_point) * scale`."""

    codes: Tensor
    scale: float
    zero_point: int


class Weights(NamedTuple):
    #: Of int8, or else of float16, which needs no scale.
    codes: Tensor
    #: One for each output channel, or a scalar for all.
    scales: Tensor
    #: They broadcast to the codes. None where all are 0.
    zero_points: Tensor | None
    #: For each output channel, the sum of its codes less their zero point. A scalar 0 where none is needed.
    totals: Tensor
    bias: Tensor | None


class Filters(NamedTuple):
    """Those of a 1-D convolution are for images of one row."""

    weights: Weights
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    output_padding: tuple[int, ...]
    groups: int


class Cell(NamedTuple):
    """One direction of one recurrent layer."""

    from_input: Weights
    from_state: Weights
    is_float16: bool
    reduce_range: bool


class Table(NamedTuple):
    """A row is `codes * scale + offset`. With 4 bits a byte has two codes, the first in its low half."""

    codes: Tensor
    scales: Tensor
    offsets: Tensor
    has_4_bits: bool
