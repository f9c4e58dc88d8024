"""Linear layers and convolutions. Their sums are of whole numbers, which float32 holds exactly up to 2 ** 24.

Codes are multiplied as they are, and the zero point's share is taken off after. Machine code then has bytes
on both sides.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .records import Filters, Quantized, Weights
from .rounding import centered, from_steps, multiply_add, require_float32, single, to_floats, with_codes
from .table import restates, uses_qnnpack

aten = torch.ops.aten


class Steps(NamedTuple):
    """Floats that were quantized by their own range: `(codes + least) * scale`."""

    codes: Tensor
    least: Tensor
    scale: Tensor


def measure_in_steps(x: Tensor, reduce_range: bool) -> Steps:
    """The scale and zero point are those of torch's `ChooseQuantizationParams`."""
    x = require_float32(x)
    seen = x if x.numel() > 0 else x.new_zeros([1])
    low = seen.min().clamp_max(0.0).to(torch.float64)
    high = seen.max().clamp_min(0.0).to(torch.float64)
    levels = 127 if not uses_qnnpack() and reduce_range else 255
    step = (high - low) / levels
    step = step.masked_fill(step.to(torch.float32).reciprocal().isinf(), 0.1)
    least = (low / step).round().to(torch.float32)
    scale = step.to(torch.float32).clamp_min(6.1e-5)
    codes = ((x * scale.reciprocal()).round() - least).clamp(0, 255)
    return Steps(codes.to(torch.uint8), least, scale)


def weight_counts(weights: Weights) -> Tensor:
    counts = weights.codes.to(torch.float32)
    zero_points = weights.zero_points
    return counts if zero_points is None else counts - zero_points.to(torch.float32)


def exact(sums: Tensor) -> Tensor:
    if sums.dtype != torch.float32:
        raise RuntimeError("a quantized layer cannot run under autocast, which would round its sums")
    return sums


def by_channel(values: Tensor, rank: int) -> Tensor:
    """For images of that rank, or with 0 for the last dimension."""
    shape = [-1] if rank == 0 else [-1, 1, 1] if rank == 2 else [-1, 1, 1, 1]
    return values.reshape(shape)


def requantize(
    sums: Tensor, x: Quantized, weights: Weights, rank: int, scale: float, zero_point: int, relu: bool
) -> Quantized:
    unit = weights.scales * single(x.scale)
    bias = weights.bias
    if bias is not None:
        if uses_qnnpack():
            sums = sums + by_channel((bias * unit.reciprocal()).round(), rank)
        else:
            sums = sums + by_channel(bias / unit, rank)
    multiplier = unit * single(scale).reciprocal() if uses_qnnpack() else unit / single(scale)
    return from_steps(sums * by_channel(multiplier, rank), scale, zero_point, relu)


# --- Linear layers.


def multiply_rows(rows: Tensor, weight: Tensor) -> Tensor:
    if rows.dim() < 2:
        raise RuntimeError("The dimension of input tensor should be larger than or equal to 2")
    return exact(aten.linear(rows, weight))


def multiply_codes(x: Quantized, weights: Weights) -> Tensor:
    return multiply_rows(x.codes.to(torch.float32), weight_counts(weights)) - weights.totals * x.zero_point


@restates("quantized::linear")
def linear(x: Quantized, weights: Weights, scale: float, zero_point: int) -> Quantized:
    return requantize(multiply_codes(x, weights), x, weights, 0, scale, zero_point, False)


@restates("quantized::linear_relu")
def linear_relu(x: Quantized, weights: Weights, scale: float, zero_point: int) -> Quantized:
    return requantize(multiply_codes(x, weights), x, weights, 0, scale, zero_point, True)


@restates("quantized::linear_dynamic")
def linear_dynamic(x: Tensor, weights: Weights, reduce_range: bool = False) -> Tensor:
    steps = measure_in_steps(x, reduce_range)
    sums = multiply_rows(steps.codes.to(torch.float32), weight_counts(weights)) + weights.totals * steps.least
    unit, bias = weights.scales * steps.scale, weights.bias
    if bias is None:
        y = sums * unit
    elif uses_qnnpack():
        y = sums * unit + bias
    else:
        y = multiply_add(sums, unit, bias)
    return y


@restates("quantized::linear_relu_dynamic")
def linear_relu_dynamic(x: Tensor, weights: Weights, reduce_range: bool = False) -> Tensor:
    return linear_dynamic(x, weights, reduce_range).relu()


@restates("quantized::linear_dynamic_fp16")
def linear_float16(x: Tensor, weights: Weights) -> Tensor:
    y = multiply_rows(require_float32(x), weights.codes.to(torch.float32))
    bias = weights.bias
    return y if bias is None else y + bias


@restates("quantized::linear_relu_dynamic_fp16")
def linear_relu_float16(x: Tensor, weights: Weights) -> Tensor:
    return linear_float16(x, weights).relu()


@restates("quantized::matmul")
def matmul(a: Quantized, b: Quantized, scale: float, zero_point: int) -> Quantized:
    sums = exact(torch.matmul(centered(a), centered(b)))
    return from_steps(sums * single(a.scale * b.scale / scale), scale, zero_point, False)


# --- Convolutions, whose results have their channels last.


def sum_windows(x: Quantized, filters: Filters, rank: int) -> Tensor:
    weight, stride, padding = weight_counts(filters.weights), filters.stride, filters.padding
    if rank == 3:
        margins = [padding[2], padding[2], padding[1], padding[1], padding[0], padding[0]]
        images = aten.constant_pad_nd(x.codes, margins, x.zero_point).to(torch.float32)
        sums = torch.conv3d(images, weight, None, stride, [0, 0, 0], filters.dilation, filters.groups)
    else:
        margins = [padding[1], padding[1], padding[0], padding[0]]
        images = aten.constant_pad_nd(x.codes, margins, x.zero_point).to(torch.float32)
        sums = torch.conv2d(images, weight, None, stride, [0, 0], filters.dilation, filters.groups)
    return exact(sums) - by_channel(filters.weights.totals * x.zero_point, rank)


def spread_windows(x: Quantized, filters: Filters) -> Tensor:
    weight, stride, extra = weight_counts(filters.weights), filters.stride, filters.output_padding
    sums = torch.convolution(
        centered(x), weight, None, stride, filters.padding, filters.dilation, True, extra, filters.groups
    )
    return exact(sums)


def convolve(
    x: Quantized, filters: Filters, rank: int, transposed: bool, scale: float, zero_point: int, relu: bool
) -> Quantized:
    if x.codes.dim() != rank + 2:
        raise RuntimeError("the input of a quantized convolution has the wrong number of dimensions")
    images = with_codes(x, x.codes.unsqueeze(2)) if rank == 1 else x
    # Machine code takes volumes only in this layout.
    images = with_codes(x, x.codes.contiguous()) if rank == 3 else images
    image_rank = 3 if rank == 3 else 2
    sums = spread_windows(images, filters) if transposed else sum_windows(images, filters, image_rank)
    codes = requantize(sums, x, filters.weights, image_rank, scale, zero_point, relu).codes
    codes = codes.contiguous(memory_format=torch.channels_last_3d if rank == 3 else torch.channels_last)
    return Quantized(codes.squeeze(2) if rank == 1 else codes, scale, zero_point)


@restates("quantized::conv1d")
def conv1d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 1, False, scale, zero_point, False)


@restates("quantized::conv1d_relu")
def conv1d_relu(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 1, False, scale, zero_point, True)


@restates("quantized::conv_transpose1d")
def conv_transpose1d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 1, True, scale, zero_point, False)


@restates("quantized::conv2d")
def conv2d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 2, False, scale, zero_point, False)


@restates("quantized::conv2d_relu")
def conv2d_relu(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 2, False, scale, zero_point, True)


@restates("quantized::conv_transpose2d")
def conv_transpose2d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 2, True, scale, zero_point, False)


@restates("quantized::conv3d")
def conv3d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 3, False, scale, zero_point, False)


@restates("quantized::conv3d_relu")
def conv3d_relu(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 3, False, scale, zero_point, True)


@restates("quantized::conv_transpose3d")
def conv_transpose3d(x: Quantized, filters: Filters, scale: float, zero_point: int) -> Quantized:
    return convolve(x, filters, 3, True, scale, zero_point, False)


def convolve_floats(x: Tensor, filters: Filters, rank: int, transposed: bool, reduce_range: bool) -> Tensor:
    """torch gives the result the input's scale and zero point."""
    steps = measure_in_steps(x, reduce_range)
    images = Quantized(steps.codes, float(steps.scale), -int(steps.least))
    return to_floats(convolve(images, filters, rank, transposed, images.scale, images.zero_point, False))


@restates("quantized::conv1d_dynamic")
def conv1d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 1, False, reduce_range)


@restates("quantized::conv_transpose1d_dynamic")
def conv_transpose1d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 1, True, reduce_range)


@restates("quantized::conv2d_dynamic")
def conv2d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 2, False, reduce_range)


@restates("quantized::conv_transpose2d_dynamic")
def conv_transpose2d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 2, True, reduce_range)


@restates("quantized::conv3d_dynamic")
def conv3d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 3, False, reduce_range)


@restates("quantized::conv_transpose3d_dynamic")
def conv_transpose3d_dynamic(x: Tensor, filters: Filters, reduce_range: bool = False) -> Tensor:
    return convolve_floats(x, filters, 3, True, reduce_range)
