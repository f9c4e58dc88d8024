import pytest
import torch
import torch.nn.functional as F
from torch import nn

from machine_code import check, kernels


class Table(nn.Module):
    """As torchao spells it."""

    def __init__(self, groups):
        super().__init__()
        self.register_buffer("codes", torch.randint(-8, 8, (1001, 32), dtype=torch.int8))
        self.register_buffer("zeros", torch.randint(-2, 2, (1001, groups, 1), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(1001, groups, 1))

    def forward(self, ids):
        steps = self.codes.view(1001, self.scales.size(1), -1).float() - self.zeros.float()
        return F.embedding(ids, (steps * self.scales).view(1001, 32)).tanh()


@pytest.mark.parametrize("groups", [1, 4])
def test_only_the_rows_that_are_looked_up_are_widened(groups):
    calls = [(torch.randint(1001, shape),) for shape in ((2, 3), (1,), ())]
    compiled = check(Table(groups).eval(), *calls)
    lines = [line for kernel in kernels(compiled) for line in kernel.program().splitlines()]
    assert all(" input(" in line or " view(" in line for line in lines if "float32[1001" in line)
