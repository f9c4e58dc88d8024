"""A function under `functools.lru_cache` runs when Python would run it, or else no result can tell."""

import functools

import einops
import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded


def same_calls(make, sizes, *, saved=True):
    """`make` gives a program with a cache of its own."""

    def results(program):
        torch.manual_seed(0)
        return repr([program(torch.ones(size)) for size in sizes])

    want = results(make())
    torch.manual_seed(5)
    before = torch.get_rng_state()
    compiled = rushlight.script(make(), torch.ones(sizes[0]))
    assert torch.equal(torch.get_rng_state(), before)
    if saved:
        assert results(reloaded(compiled)) == want
    assert results(compiled) == want


@pytest.mark.parametrize("limit", [None, 0, 1, 2])
def test_a_size_is_a_key(limit):
    def make():
        noise = functools.lru_cache(limit)(lambda size: torch.randn(size))
        return lambda x: x * noise(len(x))

    same_calls(make, [2, 2, 3, 2, 4, 3, 2])


def test_a_constant_is_a_key_and_the_function_runs_at_the_call():
    def make():
        noise = functools.cache(lambda size: torch.randn(size))
        return lambda x: torch.rand(1) + noise(size=2) if len(x) > 1 else x

    same_calls(make, [1, 2, 2])


def test_a_change_to_the_result_lasts():
    def make():
        @functools.cache
        def sizes(n):
            return [n]

        @functools.cache
        def total(n):
            return torch.zeros(n)

        def program(x):
            sizes(len(x)).append(0)
            return len(sizes(len(x))), total(len(x)).add_(x).clone()

        return program

    same_calls(make, [2, 2, 3, 2])


def test_effects_happen_once_for_each_key():
    def make():
        runs = 0

        @functools.cache
        def ways(n):
            nonlocal runs
            runs += 1
            return n if n < 2 else ways(n - 1) + ways(n - 2)

        return lambda x: (ways(len(x)), ways(3), runs)

    same_calls(make, [5, 60, 5])


def test_a_cached_method_keeps_what_it_read():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 2.0

        @functools.lru_cache
        def factor(self, n):
            return self.scale * n

        def forward(self, x):
            self.scale += 1
            return x * self.factor(len(x))

    same_calls(Scaled, [2, 2, 3])


@pytest.mark.parametrize("limit", [None, 4])
@pytest.mark.parametrize("typed", [False, True])
def test_pythons_own_entries_are_used_until_they_are_cleared(limit, typed):
    noise = functools.lru_cache(limit, typed)(lambda size, scale=1: torch.randn(size) * scale)

    def program(x):
        return noise(len(x)) + noise(len(x), scale=2)

    first = program(torch.ones(2))
    compiled = rushlight.script(program, torch.ones(2))
    second = program(torch.ones(3))
    assert torch.equal(compiled(torch.ones(2)), first) and torch.equal(compiled(torch.ones(3)), second)
    noise.cache_clear()
    assert not torch.equal(compiled(torch.ones(2)), first)


def test_clearing_reaches_a_constant():
    settings = {"gain": 2}
    gain = functools.cache(lambda: settings["gain"])
    compiled = rushlight.script(lambda x: x * gain(), torch.ones(1))
    settings["gain"] = 3
    assert compiled(torch.ones(1)) == 2
    gain.cache_clear()
    assert compiled(torch.ones(1)) == 3


def test_numbers_that_nothing_changes_need_no_state():
    shape = functools.cache(lambda n: [n // 2, 2])
    compiled = rushlight.script(lambda x: x.view(shape(len(x))), torch.ones(4))
    assert compiled(torch.ones(6)).shape == (3, 2) and "core::load" not in str(compiled.inlined_graph)


@pytest.mark.parametrize("limit", [None, 4])
def test_python_sees_what_compiled_code_has_stored(limit):
    noise = functools.lru_cache(limit)(lambda size, scale=1: torch.randn(size) * scale)
    compiled = rushlight.script(lambda x: (noise(len(x)), noise(2, scale=3)))
    first, second = compiled(torch.ones(3))
    assert noise(3) is first and noise(2, scale=3) is second
    assert compiled(torch.ones(3))[0] is first
    noise.cache_clear()
    assert not torch.equal(noise(3), first)
    assert compiled(torch.ones(3))[0] is noise(3)


def test_python_still_forgets_its_own_oldest_entry():
    noise = functools.lru_cache(1)(lambda size: torch.randn(size))
    first = noise(3)
    assert rushlight.script(lambda x: noise(len(x)))(torch.ones(3)) is first
    noise(4)
    assert noise(3) is not first


def test_what_one_cache_passes_on_from_another_needs_no_entries():
    """einops has two, and the second returns lists that the first has made."""

    def heads(x):
        return einops.rearrange(x, "b n (three h d) -> three b h n d", three=3, h=2)

    compiled = rushlight.script(heads, torch.ones(1, 2, 12))
    assert compiled(torch.ones(2, 3, 6)).shape == (3, 2, 2, 3, 1)
    assert "entries" not in str(compiled.inlined_graph)
