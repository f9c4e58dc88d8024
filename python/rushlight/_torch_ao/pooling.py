"""Averages. Many are ties, so each follows its kernel in whether the zero point comes off before rounding."""

from __future__ import annotations

import torch
from torch import Tensor

from .records import Quantized
from .rounding import centered, from_floats, from_steps, multiply_add, single, to_floats, with_codes
from .table import restates, uses_qnnpack

aten = torch.ops.aten


def has_channels_last(x: Quantized) -> bool:
    return x.codes.dim() == 4 and x.codes.is_contiguous(memory_format=torch.channels_last)


def qnnpack_share(x: Quantized, counts: Tensor) -> Tensor:
    return single(x.scale) / (single(x.scale) * counts)


@restates("aten::avg_pool2d")
def avg_pool2d(
    input: Quantized,
    kernel_size: list[int],
    stride: list[int] | None = None,
    padding: list[int] | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Quantized:
    steps = centered(input)
    jumps = kernel_size if stride is None else stride
    margins = [0] if padding is None else padding
    ones = steps.new_ones([1, steps.size(-2), steps.size(-1)])
    shares = aten.avg_pool2d(
        ones, kernel_size, jumps, margins, ceil_mode, count_include_pad, divisor_override
    )
    divisors = (aten.avg_pool2d(ones, kernel_size, jumps, margins, ceil_mode, True, 1) / shares).round()
    sums = aten.avg_pool2d(steps, kernel_size, jumps, margins, ceil_mode, True, 1)
    if uses_qnnpack() and not ceil_mode:
        steps = sums * qnnpack_share(input, divisors)
    elif has_channels_last(input):
        steps = sums * divisors.reciprocal()
    else:
        zero_point = single(float(input.zero_point))
        steps = multiply_add(sums, divisors.reciprocal(), zero_point).round() - zero_point
    return from_steps(steps, input.scale, input.zero_point, False)


def window_lengths(codes: Tensor, length: int, count: int) -> Tensor:
    """Of adaptive pooling along one dimension."""
    places = torch.arange(count, dtype=torch.int64, device=codes.device)
    ends = torch.floor_divide((places + 1) * length + (count - 1), count)
    return (ends - torch.floor_divide(places * length, count)).to(torch.float32)


@restates("aten::adaptive_avg_pool2d")
def adaptive_avg_pool2d(input: Quantized, output_size: list[int]) -> Quantized:
    codes, rows, columns = input.codes, output_size[0], output_size[-1]
    height, width = codes.size(-2), codes.size(-1)
    heights, widths = window_lengths(codes, height, rows).unsqueeze(1), window_lengths(codes, width, columns)
    areas = heights * widths
    sums = (aten.adaptive_avg_pool2d(centered(input), [rows, columns]) * areas).round()
    if uses_qnnpack() and height % rows == 0 and width % columns == 0:
        steps = sums * qnnpack_share(input, areas)
    elif has_channels_last(input):
        steps = sums * areas.reciprocal()
    else:
        steps = (
            (sums + areas * input.zero_point) * (heights.reciprocal() / widths)
        ).round() - input.zero_point
    return from_steps(steps, input.scale, input.zero_point, False)


@restates("aten::adaptive_avg_pool1d")
def adaptive_avg_pool1d(input: Quantized, output_size: list[int]) -> Quantized:
    images = with_codes(input, input.codes.unsqueeze(-2))
    codes = adaptive_avg_pool2d(images, [1, output_size[0]]).codes
    return with_codes(input, codes.squeeze(-2))


@restates("aten::avg_pool1d")
def avg_pool1d(
    input: Quantized,
    kernel_size: list[int],
    stride: list[int] | None = None,
    padding: list[int] | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Quantized:
    images = with_codes(input, input.codes.unsqueeze(-2))
    jump = kernel_size[0] if stride is None or len(stride) == 0 else stride[0]
    margin = 0 if padding is None else padding[0]
    pooled = avg_pool2d(images, [1, kernel_size[0]], [1, jump], [0, margin], ceil_mode, count_include_pad)
    return with_codes(input, pooled.codes.squeeze(-2))


@restates("aten::mean")
def mean(input: Quantized, dim: list[int], keepdim: bool = False) -> Quantized:
    codes = input.codes
    are_innermost = codes.is_contiguous()
    for i in range(len(dim)):
        are_innermost = are_innermost and dim[i] % codes.dim() >= codes.dim() - len(dim)
    if uses_qnnpack() and codes.dim() == 4 and len(dim) == 2 and dim[0] == 2 and dim[1] == 3:
        area = single(float(codes.size(2) * codes.size(3)))
        steps = centered(input).sum(dim, keepdim) * qnnpack_share(input, area)
        result = from_steps(steps, input.scale, input.zero_point, False)
    elif are_innermost:
        average = codes.to(torch.float32).mean(dim, keepdim)
        result = with_codes(input, average.round().to(torch.uint8))
    else:
        result = from_floats(to_floats(input).mean(dim, keepdim), input.scale, input.zero_point)
    return result
