"""What a `try` has written when an exception at run time leaves it."""

import pytest
import torch

import rushlight
from oracle import Programs

program = Programs()


@program
def a_generator_is_assigned_in_a_try(x, n):
    items = iter(())
    try:
        x[0]
        items = (item * 2 for item in x)
        x[2]
        items = iter(range(n))
    except IndexError:
        pass
    return list(items)


@program
def a_range_is_assigned_before_a_finally(x, n):
    steps, log = range(1), []
    try:
        try:
            steps = range(n)
            x[1]
            steps = range(n, 0, -1)
        finally:
            log.append(len(steps))
    except IndexError:
        log.append(-1)
    return list(steps), log


class Meter:
    def __init__(self, log, on):
        self.log, self.on = log, on

    def __iter__(self):
        if not self.on:
            yield from range(len(self.log))
            return
        try:
            yield 0
        finally:
            self.log.append("closed")

    def __del__(self):
        if self.on:
            self.log.append("gone")


def measured(x, log, late):
    meter = Meter(log, False)
    x[0]
    meter.on = late
    x[2]


@program
def a_finaliser_gets_work_halfway(x, n):
    log = []
    for late in (False, True):
        try:
            measured(x, log, late)
        except IndexError:
            log.append("caught")
    return log


@program
def a_generator_with_nothing_to_close_outlives_an_exception(x, n):
    steps, seen = iter(Meter([1, 2, 3], False)), []
    try:
        seen.append(next(steps))
        x[0]
        seen.append(next(steps))
        x[2]
    except IndexError:
        seen.append(-1)
    return seen, list(steps)


@program
def an_idle_object_is_woken_after_an_exception(x, n):
    log, meter = [], None
    try:
        meter = Meter(log, False)
        x[1]
    except IndexError:
        meter.on = True
    meter = None
    return log


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def tries_in(function, *example):
    return str(rushlight.script(function, example).inlined_graph).count("core::try")


def test_one_try_serves_a_body_whose_variables_can_move():
    def last_good(x):
        try:
            x = x[1:] + 1
            x = x.view(2, -1) + 1
        except RuntimeError:
            pass
        return x

    assert tries_in(last_good, torch.ones(3)) == 1


@pytest.mark.parametrize("on", [False, True])
def test_only_a_finaliser_with_work_guards_nodes(on):
    def smooth(x, log):
        for _ in Meter(log, on):
            x = (x + 1).tanh()
        return x

    assert (tries_in(smooth, torch.ones(3), [1]) > 0) == on
