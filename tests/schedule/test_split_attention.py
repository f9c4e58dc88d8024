"""Attention for a few rows reads its keys and values where they lie."""

import math
import re

import pytest
import torch
import torch.nn.functional as F

import decoders
from machine_code import VECTORS, assert_same, kernels, script
from programs import opt


def schedule_of(program, calls, vectors="", **tolerance):
    """That of the one kernel that serves all the calls."""
    compiled = script(program, calls[0], vectors=vectors)
    with torch.no_grad():
        for call in calls:
            assert_same(compiled(*call), program(*call), **tolerance)
    (kernel,) = kernels(compiled)
    assert kernel.runs == len(calls)
    return opt(kernel.program(), "--stop-after", "schedule", "--vectors", "avx2")


def assert_in_place(schedule):
    (found,) = re.findall(r"split_attention .* keys_in=(@\d+) values_in=(@\d+)", schedule)
    assert all(re.search(rf"buffer {buffer}: \w+ at word", schedule) for buffer in found), schedule


def parts(keys, *, batch=1, heads=(9, 3), rows=1, depth=64, width=64, dtype=torch.float32):
    shapes = [(heads[0], rows, depth), (heads[1], keys, depth), (heads[1], keys, width)]
    return tuple(torch.randn(batch, *shape).to(dtype) for shape in shapes)


@pytest.mark.parametrize("attend", decoders.ATTENTIONS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 4e-3), (torch.bfloat16, 3e-2)]
)
def test_grouped_heads_share_one_pass_over_the_cache(attend, dtype, tolerance):
    def step(q, k, v):
        return attend(q.view(1, 9, 1, 64), k.view(1, 3, -1, 64), v.view(1, 3, -1, 64))

    calls = [parts(keys, dtype=dtype) for keys in (40, 2, 3, 257, 512, 1025)]
    schedule = schedule_of(step, calls, atol=tolerance, rtol=tolerance)
    assert_in_place(schedule)
    assert "tile=3x" in schedule, schedule


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize(
    "sizes",
    [
        {"batch": 3, "heads": (7, 1), "depth": 20, "width": 37},
        {"batch": 5, "heads": (4, 4), "rows": 3, "depth": 128, "width": 128},
        {"heads": (1, 1), "depth": 3, "width": 16},
    ],
    ids=str,
)
def test_any_sizes(sizes, vectors):
    calls = [parts(keys, **sizes) for keys in (70, 5, 600)]
    assert_in_place(schedule_of(decoders.grouped, calls, vectors, atol=1e-5, rtol=1e-4))


def test_a_cache_may_be_stored_with_its_keys_last():
    def step(q, k, v):
        return decoders.grouped(q, k.mT, v.mT)

    calls = [(q, k.mT.contiguous(), v.mT.contiguous()) for q, k, v in map(parts, (70, 5, 600))]
    assert_in_place(schedule_of(step, calls, atol=1e-5, rtol=1e-4))


def masked(keys):
    """A head that sees nothing, one that sees only its last piece, and ones with a NaN or a huge score."""
    q, k, v = parts(keys, heads=(6, 6))
    bias = torch.zeros(1, 6, 1, keys)
    bias[0, 0], bias[0, 1, 0, :-3] = -math.inf, -math.inf
    bias[0, 2, 0, 4], bias[0, 3, 0, -1], v[0, 4, 7, 2] = math.nan, 1e4, math.nan
    return q, k, v, bias


def test_masks_and_nans():
    def fused(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, attn_mask=bias)

    def written(q, k, v, bias):
        return (q @ k.mT / 8 + bias).softmax(-1) @ v.view(1, 6, -1, 64)

    for program in (fused, written):
        assert_in_place(schedule_of(program, [masked(40), masked(700)], atol=1e-5, rtol=1e-4))


def test_the_weights_may_be_wanted_too():
    def step(q, k, v):
        weights = (q @ k.mT).softmax(-1)
        return weights @ v.view(1, 3, -1, 64), weights

    calls = [parts(keys, heads=(3, 3)) for keys in (40, 300)]
    assert "split_attention" in schedule_of(step, calls, atol=1e-4, rtol=1e-4)
