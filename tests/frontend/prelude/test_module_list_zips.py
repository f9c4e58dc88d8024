"""A `zip` over lists of modules stays unrolled."""

import torch
from torch import nn

from oracle import check


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.ModuleList([nn.Tanh()]), nn.ModuleList([nn.Tanh(), nn.ReLU()])

    def forward(self, x):
        with torch.no_grad():
            for first, second in zip(self.first, self.second[1:], strict=False):
                if x.dim() > 1:
                    raise ValueError("rank")
                x = second(first(x))
        return x


def test_a_raise_under_a_handler_does_not_make_it_a_loop():
    check(Pairs(), torch.randn(3), torch.randn(2, 2))
