"""3x3 convolutions by Winograd's method, beside float64."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from machine_code import VECTORS, assert_wholly_native, compare, failures, kernel_runs, script

#: docs/speed.md states it.
BOUND = 2**-17
CHANNELS, SIDE = 64, 22


def images():
    """Noise hardly cancels. Even fields, chessboards and spikes do, as real images may."""
    torch.manual_seed(0)
    noise = torch.randn(2, SIDE, SIDE, CHANNELS).permute(0, 3, 1, 2)
    board = (-1.0) ** (torch.arange(SIDE)[:, None] + torch.arange(SIDE))
    return [noise, noise.relu(), noise + 1000, board * (noise / 10 + 1), (noise * 1.5).exp(), noise * 0 + 0.7]


FILTERS = {
    "noise": lambda noise: noise,
    "positive": torch.abs,
    "even": lambda noise: torch.full_like(noise, 0.3),
    "whole": lambda noise: (noise * 3).round(),
}


def frozen_layer(filters, **options):
    torch.manual_seed(1)
    layer = nn.Conv2d(CHANNELS, 48, 3, padding=1, bias=False).eval().requires_grad_(False)
    layer.weight.copy_(FILTERS[filters](torch.randn_like(layer.weight)))
    return script(layer, (images()[0],), freeze=True, **options), layer


def exact(layer, x):
    return F.conv2d(x.double(), layer.weight.double(), padding=1)


def takes_whole_numbers_exactly(compiled, layer):
    """A direct sum does, and Winograd's fractions do not."""
    x = (images()[0] * 3).round()
    return torch.equal(compiled(x), exact(layer, x).float())


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("filters", FILTERS)
def test_the_error_is_within_its_bound(filters, vectors):
    compiled, layer = frozen_layer(filters, vectors=vectors)
    for x in images():
        nearby = F.max_pool2d(x.abs().double(), 9, 1, 4)
        scale = F.conv2d(nearby, layer.weight.abs().double().sum((2, 3), keepdim=True))
        assert ((compiled(x) - exact(layer, x)).abs() / scale).max() < BOUND
    # Where all filters are alike, a pixel may be faint in every channel by chance.
    assert kernel_runs(compiled) >= len(images()) - (2 if filters == "even" else 0)


def test_it_can_be_turned_off(monkeypatch):
    assert not takes_whole_numbers_exactly(*frozen_layer("whole"))
    monkeypatch.setenv("RUSHLIGHT_WINOGRAD", "off")
    compiled, layer = frozen_layer("whole")
    assert takes_whole_numbers_exactly(compiled, layer)
    assert_wholly_native(compiled, 1)
    monkeypatch.setenv("RUSHLIGHT_WINOGRAD", "never")
    with pytest.raises(ValueError, match="RUSHLIGHT_WINOGRAD is 'never'"):
        frozen_layer("whole")


@pytest.mark.parametrize("special", [math.inf, math.nan, 1e37, -1e9, 1e5])
def test_an_outlier_spreads_no_further_than_in_eager(special):
    compiled, layer = frozen_layer("noise")
    x = images()[0]
    x[1, 5, 9, 10] = special
    compare(compiled, layer, (x,), repeats=1, rtol=1e-4, atol=1e-4)
    assert failures(compiled) == 1


def test_data_that_keep_having_outliers_get_direct_sums():
    compiled, layer = frozen_layer("whole")
    x = images()[0]
    x[:, 0, 9, 9] = -1e9
    compare(compiled, layer, (x,), repeats=20, rtol=1e-4, atol=1e-3)
    assert kernel_runs(compiled) >= 10 and takes_whole_numbers_exactly(compiled, layer)
