import pytest
import torch
from torch import nn

import rushlight
from oracle import check


class Stages(nn.Module):
    def __init__(self, kind, use):
        super().__init__()
        self.layers = kind([nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3), nn.ReLU()])
        self.use = use

    def forward(self, x, n: int):
        return self.use(self.layers, x, n)


def sequential(modules):
    return nn.Sequential(*modules)


def in_turn(layers, x):
    for layer in layers:
        x = layer(x)
    return x


USES = {
    "index": lambda layers, x, n: layers[n](x),
    "loop": lambda layers, x, n: in_turn(layers[n:], x),
    "step": lambda layers, x, n: (in_turn(layers[n::-2], x), len(layers[:n])),
    "part_of_a_part": lambda layers, x, n: layers[n:][-1](x) + in_turn(layers[1:][:n], x),
}


def calls():
    return [(torch.randn(2, 3), n) for n in (2, 0, -1, 4, 9)]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", [sequential, nn.ModuleList])
def test_parts_that_the_data_chooses(kind, use):
    check(Stages(kind, USES[use]), *calls())


def test_a_slice_of_a_sequential_is_called():
    check(Stages(sequential, lambda layers, x, n: layers[n:](layers[:n](x) * 2)), *calls())


def test_a_subclass_with_its_own_constructor_is_refused():
    class Listed(nn.Sequential):
        def __init__(self, modules):
            super().__init__(*modules)

    with pytest.raises(rushlight.CompileError, match="constructor of its own"):
        rushlight.script(Stages(Listed, USES["loop"]), calls()[0])
