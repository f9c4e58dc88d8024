"""Clocks are read when the program runs."""

import random
import time

import pytest
import torch

import rushlight
from oracle import reloaded

NAMES = [name + unit for name in ("time", "perf_counter", "monotonic") for unit in ("", "_ns")]


@pytest.mark.parametrize("name", NAMES)
def test_a_reading_lies_between_pythons_before_and_after(name):
    clock = getattr(time, name)
    compiled = rushlight.script(lambda: clock(), ())
    for version in (compiled, reloaded(compiled)):
        before, reading, after = clock(), version(), clock()
        assert type(reading) is type(before)
        assert before <= reading <= after


def test_a_loop_waits_for_the_clock():
    def wait(x, seconds: float):
        start = time.monotonic()
        while time.monotonic() - start < seconds:
            x = x * 0.5
        return x

    compiled = rushlight.script(wait, (torch.ones(2), 0.0))
    start = time.monotonic()
    compiled(torch.ones(2), 0.02)
    assert time.monotonic() - start >= 0.02


@pytest.mark.parametrize(
    "draw", [lambda: random.random(), lambda: random.choice([1, 2]), lambda: random.Random(0).random()]
)
def test_pythons_random_numbers_are_refused(draw):
    with pytest.raises(rushlight.CompileError, match="Python's `random` cannot be drawn"):
        rushlight.script(draw)()
