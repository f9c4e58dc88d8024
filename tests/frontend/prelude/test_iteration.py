"""Built-in iterators on tensors and modules: their errors, their classes and the code that they give."""

import collections.abc
import functools
import itertools
import types

import pytest
import torch
from torch import nn

import machine_code
import rushlight
from oracle import Programs, check
from rushlight._frontend.prelude import iterator_tools

program = Programs()


def raised_by(action):
    try:
        action()
    except (TypeError, ValueError) as error:
        return type(error).__name__, str(error)
    return None


@program
def zip_longest_pairs_up_one_iterator(x, n):
    rows = iter(x)
    return [a + b for a, b in itertools.zip_longest(rows, rows, fillvalue=0)]


@program
def groupby_leaves_the_rest_of_its_iterator(x, n):
    labels = iter([1, 1, 2, 2, 3])
    first, _ = next(itertools.groupby(labels))
    return x * first + sum(labels)


@program
def zip_sees_what_is_appended_meanwhile(x, n):
    levels, more = [x], [x]
    for level, scale in zip(levels, (2, 3, 4)):
        levels.append(level * scale)
    for level, scale in zip(more, x):
        more.append(level * scale)
    return levels, more


@program
def zip_follows_a_list_that_shrinks(x, n):
    items = list(range(n))
    for item, keep in zip(items, [False, True, True]):
        if not keep:
            items.remove(item)
    return items


@program
def pairwise_takes_what_it_needs_of_an_endless_generator(x, n):
    def halves(value):
        while True:
            yield value
            value = value / 2

    for before, after in itertools.pairwise(halves(x)):
        if (before - after).abs().sum() < 0.1:
            return after


@program
def count_leaves_its_start_alone(x, n):
    start = x.clone()
    return [step.mul_(2) for step in itertools.islice(itertools.count(start, 1), 3)], start


@program
def a_run_time_number_of_lists(x, n):
    lists = [list(range(1 + (i + n) % 3)) for i in range(min(n, 4))]
    return (
        list(itertools.product(*lists)),
        list(zip(*lists)),
        list(zip(*[table.values() for table in [dict(enumerate(one)) for one in lists]])),
        list(itertools.zip_longest(*lists)),
        list(itertools.chain(*lists)),
        list(itertools.chain.from_iterable(lists)),
        list(map(lambda *row: sum(row), [5, 6], *lists)),
    )


@program
def chained_generators_are_advanced_in_a_run_time_loop(x, n):
    weights = itertools.chain([5], (i * i for i in range(2)), itertools.repeat(n))
    return [row * weight for row, weight in zip(x, weights)]


@program
def an_iterator_is_first_advanced_in_a_later_turn(x, n):
    doubles = map(lambda row: row * 2, x)
    return [next(doubles) for i in range(n) if i > 0]


class Rewinding:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        self.left = self.n
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.left


class Ticks:
    """An iterator need not be iterable."""

    def __next__(self):
        return 1


class Clock:
    def __iter__(self):
        return Ticks()


@program
def iter_is_called_once(x, n):
    return list(zip(Rewinding(n), Clock())), list(itertools.islice(enumerate(Clock()), n))


@program
def chain_ends_when_it_cannot_open_the_next(x, n):
    items = itertools.chain([n], None, [2])
    return next(items), raised_by(lambda: next(items)), list(items)


@program
def bad_arguments_raise_when_the_iterator_is_made(x, n):
    return [
        raised_by(action)
        for action in (
            lambda: iter(n),
            lambda: iter(n, 0),
            lambda: zip(x, n),
            lambda: map(abs, None),
            lambda: filter(None, x.sum()),
            lambda: enumerate(x, 0.5),
            lambda: reversed({1, 2}),
            lambda: reversed(iter(x)),
            lambda: itertools.count("a"),
            lambda: itertools.repeat(1, None),
            lambda: itertools.cycle(n),
            lambda: itertools.islice(x, n - 2),
            lambda: itertools.islice(x, n - 2, None),
            lambda: itertools.islice(x, 0, None, n),
            lambda: itertools.islice(x, 1.0),
            lambda: itertools.tee(x, -1),
            lambda: itertools.product(x, repeat=n - 2),
            lambda: itertools.combinations(x, n - 2),
            lambda: itertools.permutations(x, 1.0),
            lambda: itertools.groupby(n),
            lambda: itertools.zip_longest(x, None),
        )
    ]


@program
def a_strict_zip_names_the_argument(x, n):
    return [
        raised_by(lambda: list(zip(x, x, "abc", strict=True))),
        raised_by(lambda: list(zip([1], x.tolist(), strict=True))),
        raised_by(lambda: list(zip(iter(x), x, iter("abc"), strict=True))),
    ]


@program
def iterators_have_their_own_classes(x, n):
    def describe(iterator):
        generator = isinstance(iterator, types.GeneratorType) or hasattr(iterator, "send")
        own = iter(iterator) is iterator and iterator.__iter__() is iterator
        return type(iterator).__name__, generator, own, isinstance(iterator, collections.abc.Iterator)

    made = iter([n]), iter(x), iter(range(n)), zip(x), enumerate(x), map(abs, x), filter(None, x)
    made += reversed([n]), reversed((n,)), reversed(range(n)), iter(int, 0), itertools.chain(x, x)
    made += itertools.count(), itertools.islice(x, 1), itertools.product(x), itertools.groupby(x)
    facts = isinstance(zip([x]), zip), isinstance(iter(range(2)), type(iter(range(0))))
    return [describe(iterator) for iterator in made], facts, zip([n]).__next__()


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


class Choosing(nn.Module):
    def __init__(self):
        super().__init__()
        self.stacks = nn.ModuleList(nn.ModuleList(nn.Linear(2, 2) for _ in range(n)) for n in (1, 2))

    def forward(self, x, which: int):
        for depth, layer in enumerate(self.stacks[which]):
            x = layer(x) + depth
        return x


def test_an_iterable_that_is_chosen_at_run_time():
    check(Choosing(), (torch.ones(2), 0), (torch.ones(2), 1))


def test_reversed_takes_whatever_a_list_holds():
    check(
        lambda rows: [list(reversed(row)) for row in rows], ([[1, 2], (3, 4), "ab", {5: 0, 6: 0}],), ([{1}],)
    )


def test_batched_on_any_python():
    def batches(n: int, size: int):
        items = iter(range(n))
        first = next(iterator_tools._batches(items, size, False), None)
        return first, list(items), list(iterator_tools._batches_by_index(tuple(range(n)), size, True))

    compiled = rushlight.script(batches)
    assert compiled(4, 2) == ((0, 1), [2, 3], [(0, 1), (2, 3)])
    assert compiled(0, 2) == (None, [], [])
    with pytest.raises(ValueError, match="incomplete batch"):
        compiled(3, 2)


LOOPS = {
    "zip": lambda x, y: sum(a * b for a, b in zip(x, y, strict=True)),
    "enumerate": lambda x, y: sum(row * i for i, row in enumerate(x)),
    "map": lambda x, y: sum(map(torch.mul, x, y)),
    "reversed": lambda x, y: sum(x[i] * i for i in reversed(range(len(x)))),
    "chain": lambda x, y: sum(row.sin() for row in itertools.chain(x, y)),
    "islice": lambda x, y: sum(itertools.islice(x, 1, None), y[0] * 2),
    "accumulate": lambda x, y: sum(itertools.accumulate(x)),
    "pairwise": lambda x, y: sum(a * b for a, b in itertools.pairwise(x)),
    "reduce": lambda x, y: functools.reduce(torch.maximum, x) + y,
    "sizes": lambda x, y: x * max(a + b for a, b in zip(x.shape, y.shape)) + y,
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_over_rows_is_one_kernel(name):
    machine_code.check(LOOPS[name], (torch.randn(4, 3), torch.randn(4, 3)))


def test_a_known_length_unrolls_a_zip():
    layers = [nn.Tanh(), nn.ReLU()]

    def unrolled(xs: list[torch.Tensor]):
        return [layer(x) * k for layer, x, k in zip(layers, xs, [2, 3, 4])]

    assert "core::loop" not in str(rushlight.script(unrolled).inlined_graph)


def test_a_known_dict_unrolls_a_zip():
    methods = {"sin": 1, "cos": 2}

    def unrolled(xs: list[torch.Tensor]):
        return [getattr(torch, name)(x) for name, x in zip(methods.keys(), xs)]

    assert "core::loop" not in str(rushlight.script(unrolled).inlined_graph)
    check(unrolled, ([torch.ones(1)] * 3,), ([torch.ones(1)],))
