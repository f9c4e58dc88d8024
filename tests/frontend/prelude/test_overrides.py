"""An override of a compiled part holds inside a larger compiled model, and nowhere else in it."""

import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded

X = torch.arange(4.0)


class Shift(nn.Module):
    def forward(self, x):
        return x + 1


def shifted(x):
    return x + 1


def plus(amount):
    return lambda x: torch.from_numpy(x.numpy() + amount)


def test_each_part_keeps_its_own():
    first, second = (rushlight.script(nn.Sequential(Shift()), X, opaque=[Shift]) for _ in range(2))
    rushlight.override(first, "Shift", plus(100))
    outer = rushlight.script(nn.Sequential(first, second, Shift()), X)
    assert torch.equal(outer(X), X + 102)
    rushlight.override(second, "Shift", plus(10))
    assert torch.equal(outer(X), X + 111)
    assert torch.equal(rushlight.freeze(outer.eval())(X), X + 111)
    rushlight.override(outer, "Shift", plus(1000))
    assert torch.equal(outer(X), X + 3000)
    for compiled in (outer, first, second):
        rushlight.override(compiled, "Shift", None)
    assert torch.equal(outer(X), X + 3)


def test_parts_that_are_no_submodules():
    module = rushlight.script(Shift(), X, opaque=[Shift])
    function = rushlight.script(lambda x: shifted(x), X, opaque=[shifted])
    rushlight.override(module, "Shift", plus(100))
    rushlight.override(function, "shifted", plus(10))

    def program(x):
        return shifted(function(module(x)))

    assert torch.equal(rushlight.script(program, X)(X), X + 111)


def test_an_instance_of_a_decorated_class():
    @rushlight.opaque
    class Step(Shift):
        pass

    @rushlight.script
    class Part(nn.Module):
        def __init__(self):
            super().__init__()
            self.step = Step()

        def forward(self, x):
            return self.step(x)

    part = Part()
    outer = rushlight.script(nn.Sequential(part, part.step), X)
    rushlight.override(part, "Step", plus(100))
    assert torch.equal(outer(X), X + 101)


def test_that_of_a_loaded_part_is_refused():
    loaded = reloaded(rushlight.script(nn.Sequential(Shift()), X, opaque=[Shift]))
    outer = rushlight.script(nn.Sequential(loaded, nn.ReLU()), X)
    assert torch.equal(outer(X), X + 1)
    rushlight.override(loaded, "Shift", plus(100))
    with pytest.raises(rushlight.CompileError, match="has an override"):
        outer(X)
