"""Settings on classes and hooks on modules, which compiled code changes and puts back."""

import copy
import functools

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
    value = 1


class Heir(Setting):
    pass


LAYERS = nn.Sequential(nn.Tanh(), nn.Softsign())
LAYERS[0].register_forward_hook(lambda module, args, output: output + 1)


@program
def settings_nest(x, n):
    with Setting(n):
        inherited = Heir.value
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


@functools.cache
def cached_setting():
    return Setting.value


def test_a_cached_function_sees_the_setting():
    def program(n):
        with Setting(5):
            return cached_setting() + n

    assert rushlight.script(program, (1,))(1) == 6


@pytest.mark.parametrize("read", [lambda: vars(Setting)["value"], lambda: "{0.value}".format(Heir)])
def test_a_read_that_would_miss_the_setting_is_refused(read):
    def program(n):
        with Setting(5):
            return read()

    with pytest.raises(rushlight.CompileError, match="does not see what the compiled code has changed"):
        rushlight.script(program, (1,))


def test_a_copy_that_shares_the_hooks_is_refused():
    twin = copy.copy(LAYERS[1])

    def program(x):
        with LAYERS[1].register_forward_hook(lambda module, args, output: -output):
            return twin(x)

    with pytest.raises(rushlight.CompileError, match="does not see what the compiled code has changed"):
        rushlight.script(program, torch.ones(1))
