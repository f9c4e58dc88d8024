"""Normalisation, which torch computes in floats."""

from __future__ import annotations

import torch
from torch import Tensor

from .records import Quantized
from .rounding import centered, from_floats, from_steps, single, to_floats
from .table import restates


def normalize_channels(
    x: Quantized,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    eps: float,
    scale: float,
    zero_point: int,
    relu: bool,
) -> Quantized:
    rank = x.codes.dim()
    shape = [-1, 1, 1] if rank == 4 else [-1, 1, 1, 1]
    gain = (var + single(eps)).sqrt().reciprocal() * weight.detach()
    slope = gain * single(x.scale) / single(scale)
    offset = (bias.detach() - mean * gain) / single(scale)
    codes = from_steps(centered(x) * slope.view(shape) + offset.view(shape), scale, zero_point, relu).codes
    if rank == 4:
        codes = codes.contiguous(memory_format=torch.channels_last)
    elif rank == 5:
        codes = codes.contiguous(memory_format=torch.channels_last_3d)
    else:
        raise RuntimeError("a quantized batch norm takes a batch of images or of volumes")
    return Quantized(codes, scale, zero_point)


@restates("quantized::batch_norm2d", "quantized::batch_norm3d")
def batch_norm(
    x: Quantized,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    eps: float,
    scale: float,
    zero_point: int,
) -> Quantized:
    return normalize_channels(x, weight, bias, mean, var, eps, scale, zero_point, False)


@restates("quantized::batch_norm2d_relu", "quantized::batch_norm3d_relu")
def batch_norm_relu(
    x: Quantized,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    eps: float,
    scale: float,
    zero_point: int,
) -> Quantized:
    return normalize_channels(x, weight, bias, mean, var, eps, scale, zero_point, True)


@restates("quantized::layer_norm")
def layer_norm(
    input: Quantized,
    normalized_shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    output_scale: float,
    output_zero_point: int,
) -> Quantized:
    normalized = torch.layer_norm(to_floats(input), normalized_shape, weight, bias, eps)
    return from_floats(normalized.detach(), output_scale, output_zero_point)


@restates("quantized::group_norm")
def group_norm(
    input: Quantized,
    num_groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    output_scale: float,
    output_zero_point: int,
) -> Quantized:
    normalized = torch.group_norm(to_floats(input), num_groups, weight, bias, eps)
    return from_floats(normalized.detach(), output_scale, output_zero_point)


@restates("quantized::instance_norm")
def instance_norm(
    input: Quantized,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    output_scale: float,
    output_zero_point: int,
) -> Quantized:
    return group_norm(input, input.codes.size(1), weight, bias, eps, output_scale, output_zero_point)


@restates("quantized::softmax")
def softmax(x: Quantized, dim: int, output_scale: float, output_zero_point: int) -> Quantized:
    return from_floats(to_floats(x).softmax(dim), output_scale, output_zero_point)
