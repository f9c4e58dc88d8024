"""Hooks that a module registers for good on first use."""

import threading

import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded

LOCK = threading.Lock()


class Lazy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.ready = nn.Tanh(), False

    def prepare(self):
        with LOCK:
            if not self.ready:
                self.layer.register_forward_hook(lambda module, args, output: output + 1)
                self.ready = True

    def forward(self, x, hooked: bool):
        if hooked:
            self.prepare()
        return self.layer(x)


class Impatient(Lazy):
    def forward(self, x, hooked: bool):
        return super().forward(x if self.ready else -x, hooked)


class Late(Lazy):
    def forward(self, x, hooked: bool):
        return super().forward(self.layer(x), hooked)


def test_python_makes_the_set_up_that_the_example_reaches():
    module, x = Lazy(), torch.ones(2)
    compiled = rushlight.script(module, (x, True))
    for version in (compiled, reloaded(compiled)):
        assert torch.equal(version(x, True), Lazy()(x, True))
    assert module.ready and len(module.layer._forward_hooks) == 1


def test_one_that_it_does_not_reach_is_left_alone():
    module, x = Lazy(), torch.ones(2)
    assert torch.equal(rushlight.script(module, (x, False))(x, False), x.tanh())
    assert not module.ready and not module.layer._forward_hooks


@pytest.mark.parametrize("cls", [Impatient, Late])
def test_a_first_call_that_could_tell_is_refused(cls):
    module = cls()
    with pytest.raises(rushlight.CompileError, match="does not remove it"):
        rushlight.script(module, (torch.ones(2), True))
    assert not module.ready and not module.layer._forward_hooks
