"""Holds each restated built-in that walks an iterable to the real one, on seeded random cases.

Sources and callbacks log every read and call, and fail on a chosen value. A program is compiled once and
called with many cases, and is also compiled with a case as constants. RUSHLIGHT_TEST_CASES is the number of
cases for each program; setting it also tries every kind of source with every consumer.
"""

import functools
import itertools
import math
import os
import random
import zlib

import pytest

import rushlight
from rushlight._frontend import prelude

LONG = "RUSHLIGHT_TEST_CASES" in os.environ
CASES = int(os.environ.get("RUSHLIGHT_TEST_CASES", "40"))


def generator(values, name, log, bad):
    for value in values:
        log.append((name, value))
        if value == bad:
            raise ValueError(value)
        yield value
    log.append((name, "end"))


class Reader:
    """It goes on after it has raised, and after its end if its list has grown."""

    def __init__(self, values, name, log, bad):
        self.values, self.name, self.log, self.bad, self.index = values, name, log, bad, 0

    def __iter__(self):
        self.log.append((self.name, "iter"))
        return self

    def __next__(self):
        self.log.append((self.name, self.index))
        if self.index >= len(self.values):
            raise StopIteration
        self.index += 1
        if self.values[self.index - 1] == self.bad:
            raise ValueError(self.bad)
        return self.values[self.index - 1]


class Indexed:
    def __init__(self, values, name, log, bad):
        self.values, self.name, self.log, self.bad = values, name, log, bad

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        self.log.append((self.name, index))
        if self.values[index] == self.bad:
            raise ValueError(self.bad)
        return self.values[index]


SOURCES = {
    "list": lambda values, *_: values,
    "generator": generator,
    "reader": Reader,
    "tuple": lambda values, *_: tuple(values),
    "indexed": Indexed,
    "list iterator": lambda values, *_: iter(values),
}


def first_of_each_group(a, b, f, n):
    return map(lambda group: (group[0], next(group[1], None)), itertools.groupby(a, f))


def stale_groups(a, b, f, n):
    groups = itertools.groupby(a, f)
    _, first = next(groups)
    _, second = next(groups)
    return list(first), list(second)


def reader_of(a):
    items = iter(a)
    return lambda: next(items)


def tee_of_a_tee(a, b, f, n):
    first, second = itertools.tee(a)
    third, fourth = itertools.tee(first)
    return next(third, None), next(first, None), next(fourth, None), next(second, None)


def twice(make):
    def share(a, b, f, n):
        items = iter(a)
        return make(items, items)

    return share


# Each takes two sources, a logging function of ints that gives 0, 1 or 2, and an int from -1 to 3.
ITERATORS = {
    iter: [lambda a, b, f, n: iter(a), lambda a, b, f, n: iter(reader_of(a), n)],
    enumerate: [lambda a, b, f, n: enumerate(a, n)],
    zip: [
        lambda a, b, f, n: zip(a, b),
        lambda a, b, f, n: zip(b, a, strict=True),
        twice(zip),
        lambda a, b, f, n: zip(a, (1, 2), b, strict=n > 0),
    ],
    reversed: [lambda a, b, f, n: reversed(a)],
    map: [lambda a, b, f, n: map(f, a), lambda a, b, f, n: map(f, a, b)],
    filter: [lambda a, b, f, n: filter(f, a), lambda a, b, f, n: filter(None, a)],
    itertools.count: [lambda a, b, f, n: zip(itertools.count(n, 2), a)],
    itertools.repeat: [lambda a, b, f, n: itertools.repeat(7, n)],
    itertools.cycle: [lambda a, b, f, n: itertools.cycle(a)],
    itertools.chain: [lambda a, b, f, n: itertools.chain(a, b)],
    itertools.islice: [
        lambda a, b, f, n: itertools.islice(a, n),
        lambda a, b, f, n: itertools.islice(a, n, 2),
        lambda a, b, f, n: itertools.islice(a, 1, 5, n),
    ],
    itertools.accumulate: [
        lambda a, b, f, n: itertools.accumulate(a),
        lambda a, b, f, n: itertools.accumulate(a, f, initial=n),
    ],
    itertools.pairwise: [lambda a, b, f, n: itertools.pairwise(a)],
    itertools.tee: [lambda a, b, f, n: zip(*itertools.tee(a))],
    itertools.product: [
        lambda a, b, f, n: itertools.product(a, b),
        lambda a, b, f, n: itertools.product(a, repeat=n),
    ],
    itertools.combinations: [
        lambda a, b, f, n: itertools.combinations(a, 2),
        lambda a, b, f, n: itertools.combinations(a, n),
    ],
    itertools.combinations_with_replacement: [
        lambda a, b, f, n: itertools.combinations_with_replacement(a, 2),
        lambda a, b, f, n: itertools.combinations_with_replacement(a, n),
    ],
    itertools.permutations: [
        lambda a, b, f, n: itertools.permutations(a, 3),
        lambda a, b, f, n: itertools.permutations(a),
    ],
    itertools.zip_longest: [
        lambda a, b, f, n: itertools.zip_longest(a, b, fillvalue=n),
        twice(itertools.zip_longest),
    ],
    itertools.starmap: [lambda a, b, f, n: itertools.starmap(f, zip(a, b))],
    itertools.compress: [lambda a, b, f, n: itertools.compress(a, b)],
    itertools.filterfalse: [lambda a, b, f, n: itertools.filterfalse(f, a)],
    itertools.takewhile: [lambda a, b, f, n: itertools.takewhile(f, a)],
    itertools.dropwhile: [lambda a, b, f, n: itertools.dropwhile(f, a)],
    itertools.groupby: [
        first_of_each_group,
        lambda a, b, f, n: map(lambda group: (group[0], tuple(group[1])), itertools.groupby(a)),
    ],
}
REDUCTIONS = {
    any: [lambda a, b, f, n: any(a)],
    all: [lambda a, b, f, n: all(map(f, a))],
    sum: [lambda a, b, f, n: sum(a, n)],
    min: [lambda a, b, f, n: min(a), lambda a, b, f, n: min(a, key=f, default=n)],
    max: [lambda a, b, f, n: max(a, default=n), lambda a, b, f, n: max(a, key=f)],
    sorted: [lambda a, b, f, n: sorted(a), lambda a, b, f, n: sorted(a, key=f, reverse=n > 1)],
    math.prod: [lambda a, b, f, n: math.prod(a, start=n)],
    math.fsum: [lambda a, b, f, n: math.fsum(a)],
    math.dist: [lambda a, b, f, n: round(math.dist(a, b), 9)],
    functools.reduce: [
        lambda a, b, f, n: functools.reduce(f, a),
        lambda a, b, f, n: functools.reduce(f, a, n),
    ],
    itertools.groupby: [stale_groups],
    itertools.tee: [tee_of_a_tee],
}
if hasattr(itertools, "batched"):
    ITERATORS[itertools.batched] = [lambda a, b, f, n: itertools.batched(a, n)]
    REDUCTIONS[math.sumprod] = [lambda a, b, f, n: math.sumprod(a, b)]


def change(values, turn, case):
    if turn == case.grow_at:
        values.append(turn)
    if turn == case.shrink_at and len(values) > 0:
        values.pop(0)


def by_looping(iterator, values, log, case):
    turn = 0
    for item in iterator:
        log.append(("item", item))
        change(values, turn, case)
        turn += 1
        if turn >= case.turns:
            break


def by_stepping(iterator, values, log, case):
    for turn in range(case.turns):
        log.append(("item", next(iterator, "none")))
        change(values, turn, case)


def past_exceptions(iterator, values, log, case):
    for turn in range(case.turns):
        try:
            log.append(("item", next(iterator)))
        except StopIteration:
            log.append(("item", "none"))
        except ValueError:
            log.append(("item", "failed"))
        change(values, turn, case)


def as_a_result(result, values, log, case):
    log.append(("result", result))


class Case:
    def __init__(self, xs, ys, n, bad_item, bad_argument, last_argument, turns, grow_at, shrink_at):
        self.xs, self.ys, self.n, self.turns = xs, ys, n, turns
        self.bad_item, self.bad_argument, self.last_argument = bad_item, bad_argument, last_argument
        self.grow_at, self.shrink_at = grow_at, shrink_at


def draw(rng):
    """The arguments of a Case. Most values that fail or change something are never met."""
    xs, ys = (tuple(rng.choices(range(5), k=rng.randrange(6))) for _ in range(2))
    return (
        (xs, ys, rng.randrange(-1, 4))
        + tuple(rng.randrange(14) for _ in range(3))
        + (rng.randrange(1, 9), rng.randrange(10), rng.randrange(10))
    )


def program_for(make, source, consume):
    def program(log, xs, ys, n, bad_item, bad_argument, last_argument, turns, grow_at, shrink_at):
        case = Case(xs, ys, n, bad_item, bad_argument, last_argument, turns, grow_at, shrink_at)

        def f(*arguments):
            log.append(("f", arguments))
            if arguments[-1] == bad_argument:
                raise ValueError(bad_argument)
            if arguments[-1] == last_argument:
                raise StopIteration
            return (arguments[0] + 2 * arguments[-1] + len(arguments)) // 2 % 3

        values = list(xs)
        a, b = source(values, "a", log, bad_item), source(list(ys), "b", log, bad_item)
        made = make(a, b, f, n)
        log.append(("made", 0))
        consume(made, values, log, case)
        return [item for item in a], [item for item in b]

    return program


def outcome(program, *arguments):
    log = []
    try:
        result = program(log, *arguments)
    except rushlight.CompileError:
        raise
    except Exception as error:
        result = type(error)
    return repr(result), [repr(entry) for entry in log]


def with_constants(program, arguments):
    return lambda log: program(log, *arguments)


def check(make, source, consume, rng):
    program = program_for(make, source, consume)
    cases = [draw(rng) for _ in range(CASES)]
    compiled = rushlight.script(program, ([], (1, 2, 3), (1, 2, 3), 2, 9, 9, 9, 2, 9, 9))
    for case in cases:
        assert outcome(compiled, *case) == outcome(program, *case), case
    for case in cases[: max(1, CASES // 40)]:
        constant = rushlight.script(with_constants(program, case), ([],))
        assert outcome(constant) == outcome(program, *case), f"constants {case}"


def trials(properties, consumers):
    """In the short mode, each property meets each consumer with one kind of source, in rotation."""
    kinds = itertools.cycle(list(SOURCES)[:-1])
    for builtin, makers in properties.items():
        for (number, make), consume in itertools.product(enumerate(makers), consumers):
            for kind in SOURCES if LONG else [next(kinds)]:
                name = f"{builtin.__name__}-{number}-{kind}-{consume.__name__}"
                yield pytest.param(make, SOURCES[kind], consume, zlib.crc32(name.encode()), id=name)


@pytest.mark.parametrize(
    ("make", "source", "consume", "seed"),
    [
        *trials(ITERATORS, [by_looping, by_stepping, past_exceptions]),
        *trials(REDUCTIONS, [as_a_result]),
    ],
)
def test_restatement_reads_and_gives_what_python_does(make, source, consume, seed, monkeypatch, request):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    try:
        check(make, source, consume, random.Random(seed))
    except rushlight.CompileError as error:
        # `groupby` and `chain` open new iterators on the way, which cannot meet where the steps do.
        opens_iterators = request.node.callspec.id.startswith(("groupby", "chain"))
        if consume is by_looping or not opens_iterators or "would have to be kept" not in str(error):
            raise


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (functools.partial(zip, strict=True), "list"),
        (itertools.zip_longest, "list"),
        (itertools.chain, "reader"),
    ],
)
def test_an_iterator_goes_on_past_its_errors(make, kind):
    program = program_for(lambda a, b, f, n: make(a, b), SOURCES[kind], past_exceptions)
    compiled = rushlight.script(program, ([], (1, 2, 3), (1, 2, 3), 2, 9, 9, 9, 2, 9, 9))
    for case in [((4, 2, 1), (4,), 0, 2, 9, 9, 6, 3, 9), ((1,), (3, 4, 0), 0, 3, 9, 9, 6, 1, 9)]:
        assert outcome(compiled, *case) == outcome(program, *case)


def test_every_restatement_has_a_property():
    modules = (prelude.iteration, prelude.iterator_tools, prelude.combinatorics, prelude.reductions)
    restated = {
        callee
        for callee, (how, target, _) in prelude.TREATMENTS.values()
        if how == "replace"
        and getattr(target, "__module__", None) in [module.__name__ for module in modules]
        and not hasattr(callee, "__objclass__")
    }
    assert restated == {*ITERATORS, *REDUCTIONS}
    assert restated >= {value for name, value in vars(itertools).items() if not name.startswith("_")}
