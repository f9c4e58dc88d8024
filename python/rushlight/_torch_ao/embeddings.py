"""Tables of 8 or 4 bits. Only the rows that are asked for are widened."""

from __future__ import annotations

import torch
from torch import Tensor

from .records import Table
from .rounding import multiply_add
from .table import restates


def rows_of(table: Table, indices: Tensor, has_4_bits: bool, pruned_weights: bool) -> Tensor:
    if pruned_weights:
        raise RuntimeError("a quantized embedding with pruned weights cannot be compiled")
    if table.has_4_bits != has_4_bits:
        raise RuntimeError(
            "a quantized embedding is read with another number of bits than it was packed with"
        )
    if indices.dim() != 1 and indices.dim() != 2:
        raise RuntimeError("a quantized embedding takes a vector or a matrix of indices")
    flat = indices.reshape([-1])
    # Unlike `embedding`, `gather` raises the RuntimeError that the quantized operators do.
    scales = table.scales.gather(0, flat.to(torch.int64))
    offsets, codes = table.offsets.index_select(0, flat), table.codes.index_select(0, flat)
    if has_4_bits:
        codes = torch.stack([codes.bitwise_and(15), codes.bitwise_right_shift(4)], 2).flatten(1)
    return multiply_add(codes, scales.unsqueeze(1), offsets.unsqueeze(1))


def look_up(table: Table, indices: Tensor, has_4_bits: bool, pruned_weights: bool) -> Tensor:
    rows = rows_of(table, indices, has_4_bits, pruned_weights)
    return rows.view([indices.size(0), indices.size(1), rows.size(1)]) if indices.dim() == 2 else rows


@restates("quantized::embedding_byte")
def embedding_8_bits(weight: Table, indices: Tensor, pruned_weights: bool = False) -> Tensor:
    return look_up(weight, indices, False, pruned_weights)


@restates("quantized::embedding_4bit")
def embedding_4_bits(weight: Table, indices: Tensor, pruned_weights: bool = False) -> Tensor:
    return look_up(weight, indices, True, pruned_weights)


def sum_bags(
    rows: Tensor, indices: Tensor, offsets: Tensor | None, shares: Tensor | None, include_last_offset: bool
) -> Tensor:
    """torch's operators sum, whatever their `mode`."""
    if shares is not None:
        rows = rows * shares.detach().to(torch.float32).reshape([-1, 1])
    if offsets is None:
        if indices.dim() != 2:
            raise RuntimeError("a quantized embedding bag needs offsets, unless its indices are a matrix")
        sums = rows.view([indices.size(0), indices.size(1), rows.size(1)]).sum([1])
    else:
        if indices.dim() != 1:
            raise RuntimeError("a quantized embedding bag with offsets takes a vector of indices")
        places = torch.arange(rows.size(0), dtype=torch.int64, device=rows.device)
        starts = offsets.to(torch.int64)
        sums = torch.embedding_bag(rows, places, starts, False, 0, False, None, include_last_offset)[0]
    return sums


@restates("quantized::embedding_bag_byte")
def bags_8_bits(
    weight: Table,
    indices: Tensor,
    offsets: Tensor | None = None,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    pruned_weights: bool = False,
    per_sample_weights: Tensor | None = None,
    compressed_indices_mapping: Tensor | None = None,
    include_last_offset: bool = False,
) -> Tensor:
    rows = rows_of(weight, indices, False, pruned_weights)
    return sum_bags(rows, indices, offsets, per_sample_weights, include_last_offset)


@restates("quantized::embedding_bag_4bit")
def bags_4_bits(
    weight: Table,
    indices: Tensor,
    offsets: Tensor | None = None,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    pruned_weights: bool = False,
    per_sample_weights: Tensor | None = None,
    compressed_indices_mapping: Tensor | None = None,
    include_last_offset: bool = False,
) -> Tensor:
    rows = rows_of(weight, indices, True, pruned_weights)
    return sum_bags(rows, indices, offsets, per_sample_weights, include_last_offset)
