"""Settings on classes and hooks on modules, which compiled code changes and puts back."""

import pytest
import torch
from torch import nn

import rushlight
from oracle import Programs

program = Programs()


class Setting:
    value = 1

    def __init__(self, wanted):
        self.wanted = wanted

    def __enter__(self):
        self.before = type(self).value
        type(self).value = self.wanted

    def __exit__(self, *error):
        type(self).value = self.before


class Derived(Setting):
    pass


LAYERS = nn.Sequential(nn.Tanh(), nn.Softsign())
LAYERS[0].register_forward_hook(lambda module, args, output: output + 1)


@program
def settings_nest(x, n):
    with Setting(n):
        inherited = Derived.value
        with Derived(x):
            inner = Derived.value, Setting.value, Derived(0).value
    return inherited, inner, Setting.value


@program
def a_setting_in_a_loop_that_raises(x, n):
    seen = []
    for i in range(n):
        with Setting(i):
            seen.append(10 // (Setting.value - 4))
    return seen


@program
def hooks_run_in_order(x, n):
    seen = []
    with LAYERS[0].register_forward_hook(lambda module, args, output: output * n, prepend=True):
        before = LAYERS[1].register_forward_pre_hook(
            lambda module, args, keywords: seen.append(args[0]), with_kwargs=True
        )
        hooked = LAYERS(x)
        before.remove()
    return hooked, LAYERS(x), seen


@program
def a_hook_in_each_turn(x, n):
    for i in range(n):
        handle = LAYERS[1].register_forward_hook(lambda module, args, output: output + i)
        x = LAYERS(x)
        handle.remove()
    return x


@program
def a_hook_on_a_branch(x, n):
    handle = LAYERS[1].register_forward_hook(lambda module, args, output: -output) if n > 2 else None
    try:
        return LAYERS(x)
    finally:
        if handle is not None:
            handle.remove()


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)
    assert Setting.value == 1 and [len(layer._forward_hooks) for layer in LAYERS] == [1, 0]


def test_a_setting_from_outside_is_seen():
    compiled = rushlight.script(settings_nest, (torch.ones(1), 2))
    with Setting(7):
        assert compiled(torch.ones(1), 2)[2] == 7


def test_a_setting_that_is_not_put_back_is_refused_on_that_path():
    def leave(n):
        if n > 2:
            Setting.value = n
        return n

    compiled = rushlight.script(leave, (0,))
    assert compiled(2) == 2
    with pytest.raises(rushlight.CompileError, match=r"(?s)does not put it back.*Setting.value = n"):
        compiled(3)
    assert Setting.value == 1


def test_a_hook_that_is_not_removed_is_refused():
    layer = nn.Tanh()

    def leave(x):
        layer.register_forward_hook(lambda module, args, output: output + 1)
        return layer(x)

    with pytest.raises(rushlight.CompileError, match="does not remove it"):
        rushlight.script(leave, torch.ones(1))
    assert not layer._forward_hooks
