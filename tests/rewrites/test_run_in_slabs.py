"""A large batch goes through several layers a few items at a time."""

import torch
from torch import nn

from machine_code import check, kernels


def has_loop(compiled):
    (kernel,) = (one for one in kernels(compiled) if one.has_fixed_sizes)
    return "loop(" in kernel.program()


def feed_forward(*middle):
    return nn.Sequential(nn.Linear(128, 1024), nn.GELU(), *middle, nn.Linear(1024, 8)).eval()


def test_only_a_large_batch_is_split():
    for rows in (4096, 64):
        compiled = check(feed_forward(nn.LayerNorm(1024)), (torch.randn(rows, 128),), rtol=1e-4, atol=1e-5)
        assert has_loop(compiled) == (rows > 64)


def test_work_across_the_items_is_not_split():
    assert not has_loop(check(feed_forward(nn.Softmax(0)), (torch.randn(4096, 128),), rtol=1e-4, atol=1e-5))


def test_images_are_split_through_their_convolutions():
    layers = [nn.Conv2d(4, 96, 1), nn.ReLU6(), nn.Conv2d(96, 96, 3, 1, 1, groups=96), nn.Conv2d(96, 4, 1)]
    x = torch.randn(6, 4, 56, 56)
    assert has_loop(check(nn.Sequential(*layers).eval(), (x,), freeze=True, rtol=1e-4, atol=1e-5))
