"""Arithmetic, activations, joining and padding."""

from __future__ import annotations

import torch
from torch import Tensor

from .records import Quantized
from .rounding import centered, from_floats, from_steps, single, to_floats, to_floats_in_vectors, with_codes
from .table import restates, uses_qnnpack

aten = torch.ops.aten


def code_for(x: Quantized, number: float) -> Tensor:
    return from_floats(single(number), x.scale, x.zero_point).codes


# --- Arithmetic.


def sum_in_fixed_point(a: Quantized, b: Quantized, scale: float) -> Tensor:
    """QNNPACK gives the larger factor 22 bits, and rounds a tie away from zero."""
    first = (single(a.scale) / single(scale)).to(torch.float64)
    second = (single(b.scale) / single(scale)).to(torch.float64)
    unit = (torch.maximum(first, second).log2().floor() - 21).exp2()
    left, right = centered(a).to(torch.float64), centered(b).to(torch.float64)
    steps = (left * (first / unit).round() + right * (second / unit).round()) * unit
    return ((steps.abs() + 0.5).floor() * steps.sign()).to(torch.float32)


def add_tensors(a: Quantized, b: Quantized, scale: float, zero_point: int, relu: bool) -> Quantized:
    if uses_qnnpack() and a.codes.size() == b.codes.size():
        steps = sum_in_fixed_point(a, b, scale)
    else:
        steps = (to_floats_in_vectors(a) + to_floats_in_vectors(b)) * single(scale).reciprocal()
    return from_steps(steps, scale, zero_point, relu)


@restates("quantized::add")
def add(qa: Quantized, qb: Quantized, scale: float, zero_point: int) -> Quantized:
    return add_tensors(qa, qb, scale, zero_point, False)


@restates("quantized::add_relu")
def add_relu(qa: Quantized, qb: Quantized, scale: float, zero_point: int) -> Quantized:
    return add_tensors(qa, qb, scale, zero_point, True)


@restates("quantized::add", "quantized::add_scalar")
def add_number(qa: Quantized, b: float) -> Quantized:
    """It moves the zero point. Where that would leave the codes, the scale grows instead."""
    shift = int(round(float(single(b)) / qa.scale))
    moved = qa.zero_point - shift
    if moved >= 0 and moved <= 255:
        result = Quantized(qa.codes.clone(), qa.scale, moved)
    else:
        scale = (255 - moved if moved < 0 else moved) / 255 * qa.scale
        multiplier = single(qa.scale) * single(scale).reciprocal()
        result = from_steps((centered(qa) + shift) * multiplier, scale, 0 if moved < 0 else 255, False)
    return result


@restates("quantized::mul")
def mul(qa: Quantized, qb: Quantized, scale: float, zero_point: int) -> Quantized:
    multiplier = single(qa.scale) * single(qb.scale) * single(scale).reciprocal()
    return from_steps(centered(qa) * centered(qb) * multiplier, scale, zero_point, False)


@restates("quantized::mul_relu")
def mul_relu(qa: Quantized, qb: Quantized, scale: float, zero_point: int) -> Quantized:
    return relu(mul(qa, qb, scale, zero_point))


@restates("quantized::mul", "quantized::mul_scalar")
def mul_number(qa: Quantized, b: float) -> Quantized:
    if b > 0.0:
        result = Quantized(qa.codes.clone(), qa.scale * b, qa.zero_point)
    elif b == 0.0:
        result = Quantized(torch.zeros_like(qa.codes), 1.0, 0)
    else:
        result = Quantized(qa.codes.bitwise_not(), qa.scale * -b, 255 - qa.zero_point)
    return result


# --- Activations that keep the scale.


@restates("aten::relu")
def relu(input: Quantized) -> Quantized:
    return with_codes(input, input.codes.clamp_min(input.zero_point))


@restates("aten::relu_")
def relu_in_place(input: Quantized) -> Quantized:
    input.codes.clamp_min_(input.zero_point)
    return input


@restates("aten::clamp", "quantized::clamp")
def clamp(input: Quantized, min: float | None = None, max: float | None = None) -> Quantized:
    low = None if min is None else code_for(input, min)
    high = None if max is None else code_for(input, max)
    return with_codes(input, input.codes.clamp(low, high))


@restates("aten::hardtanh")
def hardtanh(input: Quantized, min_val: float = -1.0, max_val: float = 1.0) -> Quantized:
    return clamp(input, min_val, max_val)


@restates("aten::hardtanh_")
def hardtanh_in_place(input: Quantized, min_val: float = -1.0, max_val: float = 1.0) -> Quantized:
    input.codes.copy_(clamp(input, min_val, max_val).codes)
    return input


@restates("aten::relu6", "quantized::relu6")
def relu6(input: Quantized, inplace: bool = False) -> Quantized:
    return hardtanh_in_place(input, 0.0, 6.0) if inplace else clamp(input, 0.0, 6.0)


@restates("aten::relu6_")
def relu6_in_place(input: Quantized) -> Quantized:
    return hardtanh_in_place(input, 0.0, 6.0)


@restates("aten::dropout", "aten::dropout_", "aten::feature_dropout", "aten::feature_dropout_")
def dropout(input: Quantized, p: float, train: bool) -> Quantized:
    if train and p != 0.0:
        raise RuntimeError("dropout in training mode is given a quantized tensor")
    return input


# --- Activations that are computed in floats.


@restates("quantized::leaky_relu")
def leaky_relu_to(
    x: Quantized, negative_slope: float, inplace: bool, output_scale: float, output_zero_point: int
) -> Quantized:
    return from_floats(
        aten.leaky_relu(to_floats_in_vectors(x), negative_slope), output_scale, output_zero_point
    )


@restates("aten::leaky_relu")
def leaky_relu(input: Quantized, negative_slope: float = 0.01) -> Quantized:
    return leaky_relu_to(input, negative_slope, False, input.scale, input.zero_point)


@restates("aten::leaky_relu_")
def leaky_relu_in_place(input: Quantized, negative_slope: float = 0.01) -> Quantized:
    input.codes.copy_(leaky_relu(input, negative_slope).codes)
    return input


@restates("quantized::elu")
def elu(x: Quantized, output_scale: float, output_zero_point: int, alpha: float = 1.0) -> Quantized:
    return from_floats(aten.elu(to_floats_in_vectors(x), alpha).contiguous(), output_scale, output_zero_point)


@restates("quantized::hardswish")
def hardswish(input: Quantized, output_scale: float, output_zero_point: int) -> Quantized:
    x = to_floats_in_vectors(input)
    return from_floats(x * (x + 3.0).clamp(0.0, 6.0) / 6.0, output_scale, output_zero_point)


@restates("aten::hardsigmoid")
def hardsigmoid(input: Quantized) -> Quantized:
    return from_floats((to_floats_in_vectors(input) + 3.0).clamp(0.0, 6.0) / 6.0, 1 / 256, 0)


@restates("quantized::sigmoid")
def sigmoid_to(x: Quantized, output_scale: float, output_zero_point: int) -> Quantized:
    return from_floats(to_floats_in_vectors(x).sigmoid(), output_scale, output_zero_point)


@restates("aten::sigmoid")
def sigmoid(input: Quantized) -> Quantized:
    return sigmoid_to(input, 1 / 256, 0)


@restates("aten::tanh")
def tanh(input: Quantized) -> Quantized:
    return from_floats(to_floats_in_vectors(input).tanh(), 1 / 128, 128)


# --- Joining and padding.


def recoded(tensors: list[Quantized], scale: float, zero_point: int) -> list[Tensor]:
    parts: list[Tensor] = []
    for i in range(len(tensors)):
        parts.append(from_floats(to_floats(tensors[i]), scale, zero_point).codes)
    return parts


@restates("quantized::cat")
def cat_to(qx: list[Quantized], dim: int, scale: float | None, zero_point: int | None) -> Quantized:
    step = qx[0].scale if scale is None else scale
    zero = qx[0].zero_point if zero_point is None else zero_point
    return Quantized(torch.cat(recoded(qx, step, zero), dim), step, zero)


@restates("quantized::cat_relu")
def cat_relu(qx: list[Quantized], dim: int, scale: float | None, zero_point: int | None) -> Quantized:
    return relu(cat_to(qx, dim, scale, zero_point))


@restates("aten::cat")
def cat(tensors: list[Quantized], dim: int = 0) -> Quantized:
    return cat_to(tensors, dim, None, None)


@restates("aten::stack")
def stack(tensors: list[Quantized], dim: int = 0) -> Quantized:
    step, zero = tensors[0].scale, tensors[0].zero_point
    return Quantized(torch.stack(recoded(tensors, step, zero), dim), step, zero)


@restates("aten::pad")
def padded(input: Quantized, pad: list[int], mode: str = "constant", value: float | None = None) -> Quantized:
    if mode == "constant":
        filling = input.zero_point if value is None else int(code_for(input, value))
        codes = aten.constant_pad_nd(input.codes, pad, filling)
    else:
        codes = aten.pad(input.codes.to(torch.float32), pad, mode).to(torch.uint8)
    return with_codes(input, codes)


@restates("aten::constant_pad_nd")
def padded_with(input: Quantized, pad: list[int], value: float = 0.0) -> Quantized:
    return padded(input, pad, "constant", value)
