import torch
from torch import nn

from oracle import check


class Through(torch.autograd.Function):
    @staticmethod
    def forward(ctx, layer, x, *others):
        ctx.layer = layer
        ctx.save_for_backward(*others)
        return layer(x) + sum(others)

    @staticmethod
    def backward(ctx, gradient):
        return None, ctx.layer(gradient), *[gradient * other for other in ctx.saved_tensors]


def test_a_custom_function_takes_a_new_module_beside_a_run_time_number_of_tensors():
    check(lambda x: Through.apply(nn.Tanh(), x[0], *x.unbind()), torch.randn(2, 3), torch.randn(4, 2))
