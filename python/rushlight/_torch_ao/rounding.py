"""From floats to codes and back. Each step rounds where torch's do, since a last bit can change a code."""

from __future__ import annotations

import torch
from torch import Tensor

from .records import Quantized
from .table import restates

aten = torch.ops.aten


def single(number: float) -> Tensor:
    """For arithmetic on scales, which torch does in float32."""
    return torch.full([], number, dtype=torch.float32, device=torch.device("cpu"))


def require_float32(x: Tensor) -> Tensor:
    """No gradient passes through a quantized operator."""
    if x.dtype != torch.float32:
        raise RuntimeError("a quantized operator takes float32, and is given another dtype")
    return x.detach()


def packed_densely(x: Tensor) -> Tensor:
    """Contiguous, unless its channels are last."""
    if x.dim() == 4:
        is_kept = x.is_contiguous(memory_format=torch.channels_last)
    else:
        is_kept = x.dim() == 5 and x.is_contiguous(memory_format=torch.channels_last_3d)
    return x if is_kept else x.contiguous()


def with_codes(x: Quantized, codes: Tensor) -> Quantized:
    return Quantized(codes, x.scale, x.zero_point)


def with_each(x: Quantized, pieces: list[Tensor]) -> list[Quantized]:
    made: list[Quantized] = []
    for i in range(len(pieces)):
        made.append(with_codes(x, pieces[i]))
    return made


def centered(x: Quantized) -> Tensor:
    """Its elements in steps from zero. Machine code takes integer products of what was cast from int16."""
    return (x.codes.to(torch.int16) - x.zero_point).to(torch.float32)


def from_steps(steps: Tensor, scale: float, zero_point: int, relu: bool) -> Quantized:
    lowest = zero_point if relu else 0
    return Quantized((steps.round() + zero_point).clamp(lowest, 255).to(torch.uint8), scale, zero_point)


def from_floats(x: Tensor, scale: float, zero_point: int) -> Quantized:
    return from_steps(x * single(scale).reciprocal(), scale, zero_point, False)


def to_floats(x: Quantized) -> Tensor:
    return centered(x) * single(x.scale)


def multiply_add(x: Tensor, factor: Tensor, term: Tensor) -> Tensor:
    """As an FMA gives it, since float64 holds the product exactly."""
    return (x.to(torch.float64) * factor.to(torch.float64) + term.to(torch.float64)).to(torch.float32)


def to_floats_in_vectors(x: Quantized) -> Tensor:
    """torch's pointwise kernels round the zero point's share first."""
    scale = single(x.scale)
    return multiply_add(x.codes, scale, scale * -x.zero_point)


@restates("aten::quantize_per_tensor")
def quantize(input: Tensor, scale: float, zero_point: int, dtype: torch.dtype) -> Quantized:
    if dtype != torch.quint8:
        raise RuntimeError("the activations of a quantized model must be of torch.quint8")
    if zero_point < 0 or zero_point > 255:
        raise RuntimeError("quantize_per_tensor is given a zero point that is not in [0, 255]")
    x = require_float32(input)
    # torch gives a NaN the last code. In a converted model, `float("inf")` would be interpreted.
    made = from_floats(torch.where(x.isnan(), 3e38, x), scale, zero_point)
    return with_codes(made, packed_densely(made.codes))


@restates("aten::dequantize")
def dequantize(x: Quantized) -> Tensor:
    return packed_densely(to_floats(x))


@restates("aten::int_repr")
def codes_of(x: Quantized) -> Tensor:
    return packed_densely(x.codes.clone())


@restates("aten::q_scale")
def scale_of(x: Quantized) -> float:
    return x.scale


@restates("aten::q_zero_point")
def zero_point_of(x: Quantized) -> int:
    return x.zero_point


@restates("aten::is_quantized")
def is_quantized(x: Quantized) -> bool:
    return True


@restates("aten::dtype")
def dtype_of(x: Quantized) -> torch.dtype:
    return torch.quint8


def to_tensor(x: Quantized) -> Tensor:
    """A copy in torch's own form, for a caller or for an operator that is not restated."""
    made: Tensor = aten._make_per_tensor_quantized_tensor(x.codes, x.scale, x.zero_point)
    return made


def from_tensor(x: Tensor) -> Quantized:
    if x.dtype != torch.quint8:
        raise RuntimeError("a quantized operator takes a tensor of torch.quint8, and is given another dtype")
    return Quantized(x.int_repr(), x.q_scale(), x.q_zero_point())
