"""Equal steps become one subroutine, and a deep network has no more code than a shallow one."""

import pytest
import torch
from torch import nn

from machine_code import check, kernels, report
from programs import opt
from stages import lines_of, stage

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def loops_of_layers(activations, width=32):
    lines = [
        f"%h{i} = aten::mm(%x{i}, %w{i})\n%x{i + 1} = aten::{name}(%h{i})"
        for i, name in enumerate(activations)
    ]
    weights = {f"w{i}": f"float32[{width},{width}]" for i in range(len(activations))}
    body = "\n".join([*lines, f"core::return(%x{len(lines)})"])
    return stage("loops", body, x0=f"float32[{width},{width}]", **weights)


def test_a_step_that_occurs_once_stays_in_the_kernel():
    assert not lines_of(loops_of_layers(["tanh"]), "subroutine")


def test_steps_are_shared_only_where_they_are_equal():
    text = loops_of_layers(["gelu", "gelu", "mish", "mish", "sin"])
    assert len(lines_of(text, "subroutine")) == 2
    assert [line.split()[1] for line in lines_of(text, "invoke")] == ["0", "0", "1", "1"]
    assert "erf" not in text.partition("kernel")[2] and "= sin" in text.partition("kernel")[2]


def test_tensors_that_fit_in_registers_are_not_passed_by_address():
    assert not lines_of(loops_of_layers(["gelu"] * 3, width=4), "subroutine")


def test_more_layers_make_only_longer_tables():
    shallow, deep = (loops_of_layers(["gelu"] * count) for count in (40, 160))
    assert len(lines_of(deep, "invoke_each")) == 1
    assert deep.count("\n") == shallow.count("\n")


class Layer(nn.Module):
    """Its numbers are its own, and a subroutine must take them from the layer that calls it."""

    def __init__(self, place):
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(24, eps=0.1 * (place + 1)), nn.Linear(24, 24)
        self.gain, self.shift = 1 / (place + 2), place % 3

    def forward(self, x):
        return x + self.mix(self.norm(x)).tanh().softmax(-1) * self.gain - self.shift


@pytest.mark.parametrize("freeze", [False, True])
def test_a_network_of_over_a_thousand_operators_is_one_kernel(freeze):
    model = nn.Sequential(*map(Layer, range(160))).eval()
    compiled = check(model, (torch.randn(20, 24),), (torch.randn(3, 5, 24),), freeze=freeze, **CLOSE)
    (region,) = report(compiled).regions
    assert len(region.operators) > 1000
    assert all("invoke_each" in opt(one.program(), "--stop-after", "loops") for one in kernels(compiled))


def test_a_table_of_guards_turns_other_sizes_away():
    model = nn.Sequential(*[nn.Linear(8, 8) for _ in range(40)], nn.Tanh())
    compiled = check(model, (torch.randn(5, 8),), **CLOSE)
    assert "table" in opt(kernels(compiled)[0].program(), "--stop-after", "loops")
    count = len(kernels(compiled))
    for layer in (model[0], model[39]):
        layer.weight.data = torch.randn(8, 8).T
        x = torch.randn(5, 8)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), model(x), **CLOSE)
    assert len(kernels(compiled)) == count + 2


def test_subroutines_run_inside_a_loop():
    layers = nn.Sequential(*map(Layer, range(12)))

    def program(x, turns: int):
        while turns > 0 and x.sum() < 1e9:
            x, turns = layers(x), turns - 1
        return x + 1

    compiled = check(program, (torch.randn(20, 24), 3), **CLOSE)
    assert "invoke_each" in opt(kernels(compiled)[0].program(), "--stop-after", "loops")
