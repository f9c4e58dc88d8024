"""Makes records of the state that torch's packed weights give to a pickle. A bad one is a ValueError."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .records import Cell, Filters, Table, Weights

_LARGEST_FLOAT16 = torch.finfo(torch.float16).max


def _bias_for(channels: int, bias: object) -> Tensor | None:
    if bias is None:
        return None
    if not isinstance(bias, Tensor) or bias.shape != (channels,) or bias.dtype != torch.float32:
        raise ValueError("the bias is not one float32 for each output channel")
    # As in torch, it follows writes to the tensor that was packed.
    return bias.detach()


def _int8_weights(weight: Tensor, bias: object, channels: int, axis: int = 0) -> Weights:
    if weight.dtype != torch.qint8:
        raise ValueError(f"the weight is of {weight.dtype}, and not of torch.qint8")
    if weight.qscheme() == torch.per_tensor_affine:
        scales = torch.tensor(weight.q_scale(), dtype=torch.float32, device=weight.device)
        zero_points = torch.tensor(weight.q_zero_point(), device=weight.device)
    elif weight.q_per_channel_axis() == axis and weight.size(axis) == channels:
        scales = weight.q_per_channel_scales().float()
        zero_points = weight.q_per_channel_zero_points().view(-1, *[1] * (weight.dim() - 1 - axis))
    else:
        raise ValueError("the weight's scales are not those of its output channels")
    codes = weight.int_repr().contiguous()
    rows = codes.flatten(1)
    totals = rows.sum(1) - zero_points.flatten() * rows.size(1) if axis == 0 else codes.new_zeros(())
    return Weights(
        codes,
        scales,
        zero_points.to(torch.int8) if zero_points.any() else None,
        totals.float(),
        _bias_for(channels, bias),
    )


def linear_weights(state: object) -> Weights:
    match state:
        case (Tensor(ndim=2, dtype=torch.float32) as weight, bias):
            halves = weight.detach().clamp(-_LARGEST_FLOAT16, _LARGEST_FLOAT16).half().contiguous()
            return Weights(
                halves, weight.new_ones(()), None, weight.new_zeros(()), _bias_for(len(weight), bias)
            )
        case (Tensor(ndim=2) as weight, bias):
            return _int8_weights(weight, bias, weight.size(0))
    raise ValueError("they are no matrix and bias")


def _filters(weight: object, bias: object, settings: Sequence[object]) -> Filters:
    """`settings`: the rank, strides, paddings, dilations, output paddings, groups, and whether transposed."""
    numbers = [one for one in settings if type(one) is int and one >= 0]
    rank = numbers[0] if numbers else 0
    if rank not in (2, 3) or not len(numbers) == len(settings) == 4 * rank + 3:
        raise ValueError("the settings are not those of a convolution")
    if not isinstance(weight, Tensor) or weight.dim() not in (rank + 1, rank + 2):
        raise ValueError("the weight is not that of a convolution")
    groups, is_transposed = numbers[-2:]
    channels = weight.size(1) * groups if is_transposed else weight.size(0)
    weights = _int8_weights(weight, bias, channels, axis=1 if is_transposed else 0)
    if weight.dim() == rank + 1:
        zero_points = weights.zero_points
        weights = weights._replace(
            codes=weights.codes.unsqueeze(2),
            zero_points=None if zero_points is None else zero_points.unsqueeze(-1),
        )
    stride, padding, dilation, extra = (tuple(numbers[1 + i * rank : 1 + (i + 1) * rank]) for i in range(4))
    return Filters(weights, stride, padding, dilation, extra, groups)


def convolution_weights(state: object) -> Filters:
    """torch's conv_serialization.h has the three versions."""
    match state:
        case ("2", [Tensor(ndim=1) as settings, weight], [*bias]) if len(bias) <= 1 and len(settings) < 16:
            return _filters(weight, bias[0] if bias else None, settings.tolist())
        case (3, [*settings], [None, weight, bias]):
            return _filters(weight, bias, settings)
        case (Tensor() as weight, bias, [*stride], [*padding], [*dilation], groups):
            *given, count = (
                one.item() if isinstance(one, Tensor) and one.numel() == 1 else None
                for one in (*stride, *padding, *dilation, groups)
            )
            return _filters(weight, bias, [len(stride), *given, *[0] * len(stride), count, 0])
    raise ValueError("they are in no version of the format")


def convolution_state(operator: str, arguments: Sequence[Any]) -> object:
    """That of the weights that an operator such as `quantized::conv2d_prepack` would pack."""
    is_transposed = "transpose" in operator
    weight, bias, stride, padding, *rest, dilation, groups = arguments
    lists = [stride, padding, dilation, rest[0] if is_transposed else [0] * len(stride)]
    if "1d" in operator:
        lists = [[first, *one[-1:]] for first, one in zip((1, 0, 1, 0), lists, strict=True)]
    settings = [len(lists[0]), *(number for one in lists for number in one), groups, int(is_transposed)]
    return 3, settings, [None, weight, bias]


def cell_weights(state: object) -> Cell:
    """Its two packed weights have been unpacked."""
    match state:
        case (
            "quantized_dynamic" | "quantized_fp16" as kind,
            _,
            _,
            [*flags],
            [Weights() as x, Weights() as h],
        ):
            is_float16 = kind == "quantized_fp16"
            if all((one.codes.dtype == torch.float16) == is_float16 for one in (x, h)):
                return Cell(x, h, is_float16, flags[:1] == [1])
    raise ValueError("they are not those of a dynamically quantized layer")


def embedding_weights(state: object) -> Table:
    match state:
        case (1, [Tensor(ndim=2, dtype=torch.quint8 | torch.quint4x2) as weight], _, _) if (
            weight.qscheme() == torch.per_channel_affine_float_qparams and weight.q_per_channel_axis() == 0
        ):
            scales = weight.q_per_channel_scales().float()
            offsets = -weight.q_per_channel_zero_points().float() * scales
            if weight.dtype == torch.quint8:
                return Table(weight.int_repr().contiguous(), scales, offsets, False)
            if weight.size(1) % 2 == 0:
                codes = weight.int_repr().view(weight.size(0), -1)
                return Table(codes, scales.half(), offsets.half(), True)
    raise ValueError("they are no table of whole bytes with a scale for each row")


def slot_name(path: str, tensor: Tensor) -> str:
    """Of a constant: to cast a quantized model leaves its packed weights as they are."""
    return path + "_keeps_dtype" * tensor.is_floating_point()


def constants_in(record: Any, prefix: str = "") -> dict[str, Tensor]:
    """Its tensors by their slots' names, but for the biases, which torch's packed weights share."""
    found: dict[str, Tensor] = {}
    for name, part in record._asdict().items():
        if isinstance(part, Weights):
            found |= constants_in(part, f"{prefix}{name}.")
        elif isinstance(part, Tensor) and name != "bias":
            found[slot_name(prefix + name, part)] = part
    return found


#: By the name of torch's class: what unpacks its state, and the record that this gives.
PACKED_CLASSES: dict[str, tuple[Callable[[object], Any], type]] = {
    f"__torch__.torch.classes.{name}": entry
    for name, entry in {
        "quantized.LinearPackedParamsBase": (linear_weights, Weights),
        "quantized.Conv2dPackedParamsBase": (convolution_weights, Filters),
        "quantized.Conv3dPackedParamsBase": (convolution_weights, Filters),
        "quantized.EmbeddingPackedParamsBase": (embedding_weights, Table),
        "rnn.CellParamsBase": (cell_weights, Cell),
    }.items()
}
