"""Sampling sorts by digits, and still cuts and picks among equal keys just as eager does."""

import math

import pytest
import torch

from machine_code import USES_MKL, VECTORS, assert_same, check, kernels

WORDS = 3001


def nucleus(scores):
    ordered, order = scores.sort()
    drops = ordered.softmax(-1).cumsum(-1) <= 0.3
    drops[..., -1:] = False
    return scores.masked_fill(drops.scatter(1, order, drops), -math.inf)


def median_place(scores):
    ordered, order = scores.sort(descending=True)
    middle = (ordered.softmax(-1).cumsum(-1) < 0.5).sum(-1, keepdim=True).clamp(max=scores.shape[-1] - 1)
    return order.gather(-1, middle)


def signs_in_order(scores):
    return torch.ones_like(scores).copysign(scores.sort().values)


def rows(batch):
    """With no ties that matter, with many, masked, and with zeros of both signs or a NaN."""
    plain = torch.randn(batch, WORDS) * 3
    tied = plain.round() + 0.5
    masked = [x.masked_fill(x < x.topk(50).values[:, -1:], -math.inf) for x in (plain, tied)]
    with_nan = plain.index_fill(1, torch.tensor([5, 77]), math.nan)
    return [(x,) for x in (plain, tied, *masked, plain.round(), with_nan, torch.ones(batch, WORDS))]


def is_rewritten(compiled):
    return all(" whole stable" in one.program().replace(" descending", "") for one in kernels(compiled))


@pytest.mark.parametrize(("program", "batch"), [(nucleus, 1), (median_place, 3), (signs_in_order, 2)])
def test_ties_go_as_in_eager(program, batch):
    assert is_rewritten(check(program, *rows(batch)))


def test_places_that_are_handed_on_are_eagers():
    def program(scores):
        return nucleus(scores), scores.sort().indices

    assert not is_rewritten(check(program, *rows(2)[:2]))


@pytest.mark.parametrize("vectors", VECTORS)
def test_a_stable_sort_by_digits_and_a_heap_that_skips_vectors(vectors):
    def program(x):
        sorts = [x.sort(stable=True, descending=way).indices for way in (False, True)]
        return sorts, x.topk(7).indices, x.topk(9, largest=False).indices

    extremes = torch.tensor([math.inf, -math.inf, 1e-45, -1e-45, 3e38, -3e38, 0.0, -0.0, -math.nan])
    odd = extremes[torch.randint(len(extremes), (2, WORDS))]
    check(program, *rows(2), (odd,), (torch.full((2, WORDS), math.nan),), vectors=vectors)
    check(program, rows(2)[0], (odd[:, :700].contiguous(),), vectors=vectors)


@pytest.mark.skipif(USES_MKL, reason="MKL draws these, so they are interpreted")
def test_a_loop_samples_eagers_tokens():
    def program(scores, count):
        total = torch.zeros(2, 1, dtype=torch.int64)
        for _ in range(count):
            total = total * 3 + nucleus((scores + total % 5).round()).softmax(-1).multinomial(1)
        return total

    scores = torch.randn(2, WORDS) + 9
    compiled = check(program, (scores, 0), whole=False)
    results = []
    for run in (compiled, program):
        torch.manual_seed(1)
        results.append(run(scores, 20))
    assert_same(*results)
    assert any("stable" in one.program() for one in kernels(compiled))
