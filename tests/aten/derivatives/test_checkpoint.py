"""`torch.utils.checkpoint` runs its function again in the backward pass, wherever that can be seen."""

import copy

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from machine_code import assert_wholly_native, script
from oracle import reloaded

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs")


class Checkpointed(nn.Module):
    def __init__(self, *layers, **options):
        super().__init__()
        self.block, self.head = nn.Sequential(nn.Linear(4, 4), *layers), nn.Linear(4, 1)
        self.options = {"use_reentrant": False} | options

    def forward(self, x):
        return self.head(checkpoint(self.block, x, **self.options))


class Counting(nn.Module):
    def __init__(self, in_buffer):
        super().__init__()
        self.in_buffer, self.calls = in_buffer, 0
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        if self.in_buffer:
            self.count.add_(1)
        else:
            self.calls += 1
        return x


class Remembering(nn.Module):
    last = None

    def forward(self, x):
        self.last = x.detach()
        return x


def step(model, requires_grad=True):
    torch.manual_seed(1)
    result = model(torch.randn(5, 4, requires_grad=requires_grad))
    result.square().sum().backward()
    return result, [one.grad for one in model.parameters()], model.state_dict(), torch.rand(2)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(
    "layers",
    [
        [nn.Dropout(), nn.ReLU(True)],
        [nn.BatchNorm1d(4), nn.ReLU(True)],
        [nn.BatchNorm1d(4).eval()],
        [nn.Dropout(), nn.BatchNorm1d(4)],
        [Counting(in_buffer=True), nn.Tanh()],
        [Remembering()],
    ],
)
def test_gradients_and_state_are_eagers(layers, reentrant):
    model = Checkpointed(*copy.deepcopy(layers), use_reentrant=reentrant)
    compiled = script(copy.deepcopy(model), (torch.ones(5, 4),), mode="off")
    loaded, want = reloaded(compiled), step(model)
    torch.testing.assert_close(step(compiled), want)
    torch.testing.assert_close(step(loaded), want)


def test_the_second_run_is_under_the_autocast_of_the_first():
    def statistics(model):
        with torch.autocast("cpu"):
            result = model(torch.linspace(0, 9, 20).view(5, 4))
        result.sum().backward()
        return model.state_dict()

    model = Checkpointed(nn.BatchNorm1d(4))
    compiled = script(copy.deepcopy(model), (torch.ones(5, 4),), mode="off")
    torch.testing.assert_close(statistics(compiled), statistics(model))


def test_a_reentrant_one_gives_no_gradient_unless_an_argument_requires_it():
    model = Checkpointed(use_reentrant=True)
    compiled = script(copy.deepcopy(model), (torch.ones(5, 4),), mode="off")
    torch.testing.assert_close(step(compiled, requires_grad=False), step(model, requires_grad=False))
    assert compiled.block[0].weight.grad is None


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Checkpointed(nn.Dropout(), preserve_rng_state=False), "other random numbers"),
        (Checkpointed(Counting(in_buffer=True)), "changes state at its end"),
        (Checkpointed(Counting(in_buffer=False), nn.Tanh()), "state"),
    ],
)
def test_what_cannot_be_repeated_fails_in_the_backward_pass(model, message):
    result = script(model, (torch.ones(5, 4),), mode="off")(torch.ones(5, 4))
    with pytest.raises(RuntimeError, match=message):
        result.sum().backward()


@torch.no_grad()
def test_it_does_not_split_a_region():
    compiled = script(Checkpointed(nn.Tanh()), (torch.ones(5, 4),))
    compiled(torch.ones(5, 4))
    assert_wholly_native(compiled, 1)
