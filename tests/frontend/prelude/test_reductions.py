"""sum, min, max, sorted and reduce: when they read, how they round and how they compare."""

import functools
import math
import random
import sys

import pytest
import torch

import rushlight
from oracle import Programs, reloaded
from rushlight._frontend.prelude import reductions

program = Programs()


@program
def reduce_takes_one_item_for_each_step(x, n):
    return functools.reduce(lambda a, b: a + b * torch.rand(n), (torch.rand(n) for _ in range(3)), x)


@program
def reduce_uses_an_item_before_it_changes(x, n):
    def states():
        for _ in range(3):
            yield x.add_(1)

    return functools.reduce(lambda total, state: total + state, states(), torch.zeros(n))


@program
def max_scores_each_item_as_it_comes(x, n):
    def steps():
        for step in range(3):
            x.add_(1)
            yield step

    return max(steps(), key=lambda step: float(x.sum()))


@program
def fsum_reads_an_item_before_it_changes(x, n):
    total = x.sum()
    return math.fsum(total.add_(1) for _ in range(n))


class Job:
    def __init__(self, cost, log):
        self.cost, self.log = cost, log

    def __lt__(self, other):
        self.log.append((self.cost, other.cost))
        return self.cost < other.cost

    def __radd__(self, total):
        self.log.append((total, self.cost))
        return total + self.cost


@program
def objects_are_compared_in_pythons_order(x, n):
    log = []
    jobs = [Job((i * 5 + n) % 4, log) for i in range(n + 2)]
    ordered = sorted(jobs), sorted(jobs, reverse=True), [min(jobs), max(jobs)]
    return [[jobs.index(job) for job in one] for one in ordered], log


@program
def constant_objects_have_their_effects_at_run_time(x, n):
    log = []
    if n > 1:
        sum([Job(1, log), Job(2, log)])
        max([Job(1, log), Job(2, log)])
    return log


@program
def tuples_that_hold_objects(x, n):
    pairs = [(i % 2, Job((i * 5 + n) % 7, [])) for i in range(n + 1)]
    return [job.cost for _, job in sorted(pairs)], min(pairs)[1].cost, max(pairs)[1].cost


@program
def keys_that_are_equal_and_have_no_order(x, n):
    return sorted(range(n), key=lambda _: None)


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_ties_and_nan_fall_as_in_python():
    def arrange(values: list):
        places = range(len(values))
        by_key = (
            sorted(places, key=lambda i: values[i]),
            sorted(places, key=lambda i: values[i], reverse=True),
        )
        extremes = min(values), max(values), min(iter(values)), max(places, key=lambda i: values[i])
        return sorted(values), sorted(values, reverse=True), by_key, extremes

    compiled, rng = rushlight.script(arrange), random.Random(0)
    # Python 3.13 finds runs in another way, which shows where the order is partial.
    choices = [0, 0.0, 1, 1.0, True, 2, -1.5] + [math.nan] * (sys.version_info < (3, 13))
    for _ in range(200):
        values = rng.choices(choices, k=rng.randrange(1, 12))
        assert repr(compiled(values)) == repr(arrange(values)), values


def test_sum_rounds_as_this_python_does():
    compiled = reloaded(rushlight.script(lambda items, start: sum(items, start), ([0.5], 0)))
    rng = random.Random(0)
    for _ in range(300):
        items = rng.choices([1e16, -1e16, 0.1, 1.0, -0.0, 1, True, 1e16j, 1 + 1j, 1e308], k=rng.randrange(7))
        start = rng.choice([0, 0.1, -0.0, True])
        assert repr(compiled(items, start)) == repr(sum(items, start)), (items, start)


# The items and the start, and what Python 3.12 and 3.13 give, and what 3.14 gives.
SUMS = [
    ([0.1] * 10, 0, 1.0, 1.0),
    ([0.1] * 10, False, 0.9999999999999999, 0.9999999999999999),
    ([1.0, 1e100, 1.0, -1e100], 0, 2.0, 2.0),
    ([1e16, 1.0, 1, 1, -1e16], 0, 1.0, 3.0),
    ([1e16, 1.0, -1e16, 0j], 0, 1 + 0j, 1 + 0j),
    ([1e16 + 1e16j, 1 + 1j, -1e16 - 1e16j], 0, 0j, 1 + 1j),
    ([1e308, 1e308, 1.0], 0, math.inf, math.inf),
    ([-0.0], -0.0, -0.0, -0.0),
    ([1, True], 0, 2, 2),
]


@pytest.mark.parametrize("latest", [False, True])
def test_sum_keeps_its_rounding_errors_since_python_3_12(latest):
    compiled = rushlight.script(
        lambda items, start: reductions.compensated_sum(items, start, latest), ([0.5], 0)
    )
    for one in (compiled, reloaded(compiled)):
        assert [repr(one(items, start)) for items, start, *_ in SUMS] == [
            repr(row[2 + latest]) for row in SUMS
        ]


def test_compensation_adds_no_code_to_a_sum_of_tensors_or_ints():
    def plain(items, total, _):
        for item in items:
            total = total + item
        return total

    def operations(add):
        compiled = rushlight.script(lambda x: add(x, 0, True) * add(x.shape, 0, True), torch.ones(2, 3))
        return len(str(compiled.inlined_graph).splitlines())

    assert operations(reductions.compensated_sum) == operations(plain)
