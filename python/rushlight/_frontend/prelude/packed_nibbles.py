"""torch's product with weights of 4 bits on the CPU, as a formula on their bytes.

torch lays the bytes out for its processor's vectors. The formula is for the layout of the machine that
compiles, so a saved file gives the same answer on any other.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from ..._torch_ao.products import exact
from .primitives import replaces, treat

aten = torch.ops.aten


@functools.cache
def _layout() -> tuple[int, bool]:
    """How many columns a block has, and whether a byte has one from each half of it, or two neighbours."""
    with torch._C._DisableTorchDispatch():
        weight = torch.zeros(256, 2, dtype=torch.int32, device="cpu")
        weight[1] = 1
        weight[:, 1] = 2
        found = aten._convert_weight_to_int4pack_for_cpu(weight, 1).flatten().tolist()
    return 2 * found.index(0x22), found[0] == 0


treat("pure", "type", _layout)


def _multiply_blocks(x: Tensor, codes: Tensor, factors: Tensor, is_split: bool) -> Tensor:
    """`codes` are by block, term and byte. `factors` are a scale and an offset, by group and column."""
    blocks, terms, width = codes.shape
    groups = factors.size(0)
    if is_split:
        factors = factors.view(groups, blocks, 2, width, 2).permute(2, 4, 1, 0, 3)
    else:
        factors = factors.view(groups, blocks, width, 2, 2).permute(3, 4, 1, 0, 2)
    codes, factors = codes.view(blocks, groups, -1, width), factors.unsqueeze(4)
    halves = []
    for half, nibbles in enumerate((codes & 15, codes >> 4)):
        weight = (nibbles.float() - 8) * factors[half, 0].float() + factors[half, 1].float()
        halves.append(exact(x @ weight.view(blocks, terms, width)))
    return torch.stack(halves, 2 if is_split else 3).transpose(0, 1).flatten(1)


@replaces(
    torch._weight_int4pack_mm_for_cpu,
    aten._weight_int4pack_mm_for_cpu,
    aten._weight_int4pack_mm_for_cpu.default,
)
def multiply_by_nibbles(x: Tensor, mat2: Tensor, qGroupSize: int, qScaleAndZeros: Tensor) -> Tensor:  # noqa: N803
    codes, factors = mat2, qScaleAndZeros
    if x.dim() != 2 or codes.dim() != 2 or codes.dtype != torch.uint8 or factors.dtype != x.dtype:
        raise RuntimeError(
            "_weight_int4pack_mm_for_cpu takes a matrix, bytes, and scales of the matrix's dtype"
        )
    columns, terms = codes.size(0), 2 * codes.size(1)
    if x.size(1) != terms or factors.size(0) * qGroupSize != terms or factors.shape[1:] != (columns, 2):
        raise RuntimeError("_weight_int4pack_mm_for_cpu is given sizes that do not match")
    block, is_split = _layout()
    whole = columns // block * block
    rows, flat = x.detach().float(), codes.view(-1)
    first, rest = flat[: whole * terms // 2], flat[whole * terms // 2 :]
    parts = []
    if whole > 0:
        parts.append(_multiply_blocks(rows, first.view(-1, terms, block // 2), factors[:, :whole], is_split))
    if whole < columns:
        parts.append(_multiply_blocks(rows, rest.view(1, terms, -1), factors[:, whole:], False))
    return torch.cat(parts, 1).to(x.dtype)
