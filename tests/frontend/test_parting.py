"""A new container that is stored in the state stays known until then."""

import pytest
import torch
from torch import nn

import rushlight
from oracle import check


class Plan(nn.Module):
    def __init__(self, afterwards):
        super().__init__()
        self.afterwards, self.last = afterwards, [("abs", {})]

    def forward(self, x):
        before = [(name, dict(options)) for name, options in self.last]
        options = {"min": 0.5}
        plan = [("sin", {}), ("clamp", options), ("clamp", options)]
        for name, keywords in plan:
            x = getattr(torch, name)(x, **keywords) if self.afterwards is nothing else x
        self.last = plan
        return x, before, self.afterwards(self, plan, options, x)


def nothing(*_):
    return None


def change_it(module, plan, options, x):
    options["min"] = len(x)
    return module.last[1][1]["min"]


def change_the_state(module, plan, options, x):
    module.last[1][1]["max"] = 2
    return len(options), len(module.last[2][1])


def compare_it(module, plan, options, x):
    return module.last is plan, options is module.last[1][1]


def store_it_again(module, plan, options, x):
    if x.sum() > 0:
        module.other = plan
        return module.other is module.last
    return None


@pytest.mark.parametrize("afterwards", [nothing, change_it, change_the_state, compare_it, store_it_again])
def test_it_matches_eager(afterwards):
    check(Plan(afterwards), torch.ones(2), -torch.ones(3), torch.ones(1))


def test_its_names_stay_constants():
    graph = str(rushlight.script(Plan(nothing), torch.ones(2)).inlined_graph)
    assert (graph.count("aten::sin"), graph.count("aten::clamp")) == (1, 2)
