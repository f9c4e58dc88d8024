"""Objects that one turn of a run-time loop makes and the next uses, and that cannot be run-time ones."""

import collections

import pytest
from torch import nn

from oracle import Programs

program = Programs()


class Output(collections.OrderedDict):
    def __init__(self, total, steps):
        super().__init__(total=total)
        self.steps = steps


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def countdown(start):
    for value in range(start, 0, -1):
        yield value


@program
def a_dict_subclass(x, n):
    out = Output(x, 0)
    for i in range(n):
        out = Output(out["total"] + i, out.steps + 1)
    return out["total"], out.steps


@program
def one_that_only_some_turns_replace(x, n):
    out = None
    for i in range(n):
        if i % 3 == 1:
            out = Output(x + i, 0)
        if out is not None:
            out.steps += 1
    return out and (out["total"], out.steps)


@program
def the_one_before_stays_apart(x, n):
    older = newer = Output(0, 0)
    seen = []
    for i in range(n):
        older, newer = newer, Output(i + 1, 0)
        older.steps += 5
        seen.append((older["total"], older.steps, newer["total"], newer.steps))
    return seen, older["total"], newer["total"]


@program
def two_names_for_one_object(x, n):
    first = second = Output(0, 0)
    total = 0
    for i in range(n):
        first.steps += 1
        total += second.steps + (first is second)
        first = Output(0, i)
        second = first if i % 2 else Output(0, 100)
    return total


@program
def two_that_swap(x, n):
    first, second = Output(1, 0), Output(2, 0)
    for i in range(n):
        first, second = (second, first) if i % 3 else (Output(first["total"] * 10, i), first)
    return first["total"], first.steps, second["total"], second.steps


@program
def a_module(x, n):
    layer = nn.Identity()
    for i in range(n):
        x = layer(x)
        layer = Scale(i + 2)
    return layer(x)


@program
def a_generator_that_is_renewed_when_it_ends(x, n):
    items, taken = countdown(1), []
    for i in range(2 * n):
        item = next(items, None)
        if item is None:
            items = countdown(i)
        taken.append(item)
    return taken, next(items, -1)


@program
def built_in_iterators_with_a_closure(x, n):
    items, taken = iter(()), []
    for i in range(n):
        taken.append(next(items, None))
        if i % 3 == 0:
            scale = i + 2
            items = map(lambda pair: pair[0] + pair[1] * scale, enumerate((1, i, 3)))
    return taken


@program
def inside_an_older_object(x, n):
    holder = {"out": Output(0, 0)}
    for i in range(n):
        for j in range(i):
            holder["out"] = Output(holder["out"]["total"] + j, holder["out"].steps + 1)
    return holder["out"]["total"], holder["out"].steps


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)
