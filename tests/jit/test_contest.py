"""A kernel for fixed sizes stays only if it is no slower than the general one. The times are pretended."""

import pytest
import torch

import rushlight
from machine_code import kernels, script
from rushlight import _core

MILLISECOND = 10**6


def program(x):
    return (x * 2).sin().sum(1)


def after_calls(general, fixed, calls=24):
    _core.pretend_kernel_times(*([int(one * MILLISECOND) for one in times] for times in (general, fixed)))
    x = torch.randn(6, 9)
    compiled = script(program, (x,))
    for _ in range(calls):
        torch.testing.assert_close(compiled(x), program(x))
    return compiled


@pytest.mark.parametrize(
    "fixed", [[20], [42], [90, 70, 30]], ids=["faster", "nearly as fast", "cold at first"]
)
def test_a_kernel_that_keeps_up_takes_every_call(fixed):
    assert [(one.state, one.runs) for one in kernels(after_calls([40], fixed))] == [
        ("ready", 4),
        ("ready", 20),
    ]


def test_a_slower_kernel_is_dropped_and_explain_says_so():
    compiled = after_calls([40], [109])
    assert [(one.state, one.runs) for one in kernels(compiled)] == [("ready", 16), ("dropped", 8)]
    assert "was dropped for taking 2.7 times as long as the general kernel" in rushlight.explain(compiled)


@pytest.mark.parametrize(
    "general, fixed",
    [([40, 40, *[100] * 9], [80]), ([40], [90, 90, 90, 90, 30, 90, 30])],
    ids=["for both", "for one"],
)
def test_a_noisy_spell_drops_nothing(general, fixed):
    assert [one.state for one in kernels(after_calls(general, fixed))] == ["ready", "ready"]


def test_one_slow_run_of_the_general_kernel_does_not_save_a_slower_one():
    assert kernels(after_calls([40, 40, 500, 40, 40, 40, 40], [109]))[1].state == "dropped"


def test_other_sizes_neither_count_nor_suffer():
    compiled = after_calls([40], [109], calls=7)
    for rows in range(7, 20):
        x = torch.randn(rows, 9)
        torch.testing.assert_close(compiled(x), program(x))
    assert [(one.state, one.runs) for one in kernels(compiled)] == [("ready", 17), ("ready", 3)]
