"""`torch.nn.attention.flex_attention`, as eager computes it: all the scores, with the functions under vmap.

That module is slow to import, so its functions are listed by name, and it is imported only by code that
has met one of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .autograd import tensor

Function = Callable[..., Any]

MODULE = "torch.nn.attention.flex_attention"


def _torchs_own() -> Any:
    from torch.nn.attention import flex_attention

    return flex_attention


def _over_places(function: Function, sizes: Any, device: Any, *scores: Tensor) -> Tensor:
    """Maps it over every batch, head, query and key."""
    for axis in (3, 2, 1, 0):
        in_dims = (0,) * len(scores) + tuple([0 if other == axis else None for other in range(4)])
        function = torch.vmap(function, in_dims)
    return tensor(function(*scores, *[torch.arange(sizes[axis], device=device) for axis in range(4)]))


def _check_arguments(query: Tensor, key: Tensor, value: Tensor, block_mask: Any, enable_gqa: bool) -> None:
    if query.size(-1) != key.size(-1):
        raise ValueError("Expect query and key/value to have the same embedding dimension")
    if query.is_cpu and (query.requires_grad or key.requires_grad or value.requires_grad):
        raise NotImplementedError("FlexAttention does not support backward on CPU.")
    if query.dim() != 4 or key.dim() != 4 or value.dim() != 4:
        raise NotImplementedError("NYI: query, key, and value must be 4D tensors")
    if query.size(1) % key.size(1) != 0 if enable_gqa else query.size(1) != key.size(1):
        raise ValueError("Expect as many heads of query as of key/value, or with enable_gqa=True a multiple")
    if query.size(0) != key.size(0) and (
        block_mask is None or block_mask.kv_num_blocks.size(0) != query.size(0)
    ):
        raise ValueError("Expect query to have the batch size of key/value, or of block_mask")
    if block_mask is None or block_mask.BLOCK_SIZE == (_torchs_own()._LARGE_SPARSE_BLOCK_SIZE,) * 2:
        return
    if query.size(2) != block_mask.seq_lengths[0] or key.size(2) != block_mask.seq_lengths[1]:
        raise RuntimeError("block_mask was created for other lengths than those of query and key")


def _laid_out_like(result: Tensor, query: Tensor) -> Tensor:
    """Its first three dimensions are in the order of the query's."""
    if query.stride(0) >= query.stride(1) >= query.stride(2):
        return result
    order = [-axis for _, axis in sorted([(query.stride(axis), -axis) for axis in range(3)], reverse=True)]
    laid_out = torch.empty_permuted(result.shape, (*order, 3), dtype=result.dtype, device=result.device)
    return laid_out.copy_(result)


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Function | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
) -> Any:
    _check_arguments(query, key, value, block_mask, enable_gqa)
    if return_lse and return_aux is not None:
        raise ValueError("Cannot specify both return_lse and return_aux.")
    if enable_gqa:
        key, value = (one.repeat_interleave(query.size(1) // one.size(1), dim=1) for one in (key, value))
    working = torch.float64 if query.dtype == torch.float64 else torch.float32
    scores = query.to(working) @ key.to(working).transpose(-2, -1)
    scores = (scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)).to(working)
    if score_mod is not None:
        scores = _over_places(score_mod, scores.shape, scores.device, scores)
    if block_mask is not None:
        scores = torch.where(
            _over_places(block_mask.mask_mod, scores.shape, scores.device), scores, -math.inf
        )
    weights = torch._safe_softmax(scores, -1)
    result = _laid_out_like(weights.to(query.dtype) @ value.to(query.dtype), query)
    if return_aux is None:
        return (result, scores.logsumexp(-1)) if return_lse else result
    if return_aux.max_scores and query.is_cpu:
        raise NotImplementedError("Returning max scores is not supported on CPU.")
    return result, _torchs_own().AuxOutput(
        lse=scores.logsumexp(-1) if return_aux.lse else None,
        max_scores=scores.amax(-1) if return_aux.max_scores else None,
    )


def create_mask(
    mod_fn: Function,
    B: int | None,  # noqa: N803
    H: int | None,  # noqa: N803
    Q_LEN: int,  # noqa: N803
    KV_LEN: int,  # noqa: N803
    device: Any = None,
) -> Tensor:
    place = (torch.accelerator.current_accelerator() or "cpu") if device is None else device
    sizes = (1 if B is None else B, 1 if H is None else H, Q_LEN, KV_LEN)
    try:
        return _over_places(mod_fn, sizes, place)
    except TypeError:
        return ~_over_places(mod_fn, sizes, place, torch.zeros(sizes, device=place)).isneginf()


def _taken_for_a_mask(fn: Function) -> Any:
    """A function that compiled code makes has no code to inspect. A call of it tells soon enough."""
    return _torchs_own()._ModificationType.MASK_MOD


def _dense_to_ordered(dense_mask: Tensor) -> tuple[Tensor, Tensor]:
    blocks = dense_mask.int()
    columns = blocks.argsort(dim=-1, descending=True, stable=True)
    return blocks.sum(-1).int().contiguous(), columns.int().contiguous()


def _ordered_to_dense(counts: Tensor, columns: Tensor, width: int | None = None) -> Tensor:
    spare = columns.size(-1) if width is None else width
    used = torch.arange(columns.size(-1), device=columns.device) < counts.unsqueeze(-1)
    dense = columns.new_zeros((*columns.shape[:-1], spare + 1), dtype=torch.int32)
    return dense.scatter_(-1, torch.where(used, columns, spare).long(), 1)[..., :spare].contiguous()


RESTATED: dict[str, Function] = {
    "flex_attention": flex_attention,
    "create_mask": create_mask,
    "_get_mod_type": _taken_for_a_mask,
    "_dense_to_ordered": _dense_to_ordered,
    "_ordered_to_dense": _ordered_to_dense,
}
