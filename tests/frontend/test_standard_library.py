"""Python's standard library, on values that are known only at run time."""

import collections
import contextlib
import contextvars
import dataclasses
import enum
import functools
import itertools
import operator
import warnings

import pytest
import torch

import rushlight
from oracle import Programs, reloaded

program = Programs()


@program
def exit_stack(x, n):
    log = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda text: log.append(text), "callback")
        if n > 1:
            stack.enter_context(torch.no_grad())
        log.append((torch.is_grad_enabled(), x[2]))
    return log


SCALE = contextvars.ContextVar("scale", default=1)


@program
def context_variables(x, n):
    before = SCALE.get()
    token = SCALE.set(n)
    try:
        inside = x * SCALE.get()
    finally:
        SCALE.reset(token)
    return before, inside, SCALE.get()


class Mode(enum.Enum):
    SUM = 0
    MEAN = 1
    MAX = 3

    def label(self):
        return self.name.lower()


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


@program
def enums(x, n):
    mode = Mode(n)
    level = Level.HIGH if n > 1 else Level.LOW
    return mode, mode.label(), mode is Mode.MAX, [m.value for m in Mode], level + 1, level > n, f"{mode}"


@program
def members_of_an_int_enum_act_as_numbers(x, n):
    counts, seen = {}, []
    for i in range(n):
        level = Level.LOW if i % 2 else Level.HIGH
        counts[level] = counts.get(level, 0) + 1
        seen.append(level)
    level = Level.LOW if n > 1 else Level.HIGH
    facts = level is Level.LOW, Level.LOW == n, n != Level.HIGH, max(level, n) + 1
    return facts, counts.get(3), Level.LOW in counts, seen.count(1), seen == [3], sum(seen)


@dataclasses.dataclass(frozen=True)
class Spot:
    row: int


@dataclasses.dataclass(eq=False)
class Ticket:
    number: int


@program
def dataclasses_compare_as_they_were_declared(x, n):
    spots, tickets = {Spot(i % 2) for i in range(n)}, [Ticket(0) for _ in range(n)]
    return len(spots), Spot(1) in spots, Ticket(0) in tickets, [tickets.index(one) for one in tickets]


@program
def iteration_tools(x, n):
    items = range(n)
    return (
        list(itertools.accumulate(items, operator.mul, initial=2)),
        list(itertools.chain(items, "ab")),
        list(itertools.islice(itertools.count(n), 1, 6, 2)),
        list(itertools.product(items, repeat=2))[:5],
        list(itertools.combinations(items, 2)),
        list(itertools.zip_longest(items, "ab")),
        [(key, list(group)) for key, group in itertools.groupby(items, lambda i: i // 2)],
        [list(copy) for copy in itertools.tee(items)],
        max(items, key=lambda i: -(i % 3), default=None),
    )


@functools.lru_cache
def cached_square(k):
    return k * k


@functools.singledispatch
def measure(value):
    return 0


@measure.register
def _(value: torch.Tensor):
    return value.sum()


@program
def function_tools(x, n):
    scale = functools.partial(torch.mul, other=n)
    backwards = functools.cmp_to_key(lambda a, b: b - a)
    total = functools.reduce(operator.add, range(n), 5)
    return scale(x), total, cached_square(n), sorted(range(n), key=backwards), measure(x), measure("a")


@program
def collections_module(x, n):
    recent = collections.deque(range(n), maxlen=2)
    recent.appendleft(9)
    ordered = collections.OrderedDict((i, i) for i in range(n + 1))
    ordered.move_to_end(0)
    counts = collections.Counter(i % 2 for i in range(n))
    layered = collections.ChainMap({"a": n}, {"a": 0, "b": 1})
    return list(recent), list(ordered), counts.most_common(1), counts[7], layered["a"], layered["b"]


@program
def a_class_that_no_path_uses(x, n):
    class Unused:
        def cached_square(self):
            return n

    return cached_square(3)


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_print_and_warnings_happen_at_run_time(capsys):
    def chatty(x):
        print("size", x.shape[0], x, sep=": ")
        if x.sum() < 0:
            warnings.warn(f"{len(x)} negative", RuntimeWarning)

    compiled = reloaded(rushlight.script(chatty, torch.ones(1)))
    assert capsys.readouterr().out == ""
    with pytest.warns(RuntimeWarning, match="2 negative"):
        compiled(-torch.ones(2))
    assert capsys.readouterr().out == "size: 2: tensor([-1., -1.])\n"


def test_a_context_variable_set_outside_is_seen():
    compiled = rushlight.script(lambda n: n * SCALE.get(), (2,))

    def elsewhere():
        SCALE.set(5)
        return compiled(2)

    assert (compiled(2), contextvars.copy_context().run(elsewhere), compiled(2)) == (2, 10, 2)
    with pytest.raises(rushlight.CompileError, match="still set"):
        rushlight.script(lambda n: SCALE.set(n) and n, (2,))
