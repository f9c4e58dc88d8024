"""Layers that change their own buffers or weights as they run."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from machine_code import assert_same, assert_wholly_native, check, script


@torch.no_grad()
def check_with_state(model, *inputs):
    original = copy.deepcopy(model)
    compiled = script(model, inputs[:1])
    for x in inputs:
        assert_same(compiled(x), original(x))
        assert_same(list(model.state_dict().values()), list(original.state_dict().values()))
    assert_wholly_native(compiled, len(inputs))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm1d(4),
        lambda: nn.BatchNorm1d(4, momentum=None, affine=False),
        lambda: nn.InstanceNorm1d(4, track_running_stats=True),
        lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True).eval(),
    ],
)
def test_running_statistics(make):
    check_with_state(make(), torch.randn(2, 4, 5), torch.randn(7, 4, 3) * 3 + 1, torch.randn(1, 4, 9))


@pytest.mark.parametrize("dim", [0, 1, 2, None])
def test_weight_norm(dim):
    layer = parametrizations.weight_norm(nn.Conv1d(4, 3, 2), dim=dim)
    layer.parametrizations.weight.original0.data *= 2
    check_with_state(layer, torch.randn(2, 4, 5), torch.randn(3, 4, 7))


@pytest.mark.parametrize("order", [1, 2])
def test_an_embedding_shrinks_the_rows_that_it_reads(order):
    table = nn.Embedding(9, 4, max_norm=1.5, norm_type=order)
    check_with_state(table, torch.tensor([[1, 1, 4], [0, 4, 8]]), torch.randint(9, (3, 5)))


def test_renorm():
    check(
        lambda x: (x.renorm(2, 0, 2.0), (x * 2).renorm_(1, -1, 3)),
        (torch.randn(5, 4),),
        (torch.randn(2, 3, 4),),
    )
