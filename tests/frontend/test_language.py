"""Statements, expressions and the standard library, on values that are known only at run time."""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
import math
import operator
import warnings
from typing import NamedTuple

import pytest
import torch

import rushlight
from oracle import check, reloaded

PROGRAMS = []
SIZES = [(torch.arange(1.0, n + 1), n) for n in (3, 0, 1, 6)]


def program(function):
    PROGRAMS.append(function)
    return function


@program
def nested_functions_bind_late(x, n):
    late = [lambda: i for i in range(3)]
    early = [lambda i=i: i * n for i in range(3)]
    return [f() for f in late + early]


@program
def closures_made_in_a_run_time_loop(x, n):
    made = []
    for i in range(n):

        def add(y, step=i):
            return y + step + i

        made.append(add)
    return [f(10) for f in made]


@program
def nonlocal_under_a_branch(x, n):
    count = 0

    def bump():
        nonlocal count
        count += 1
        return count

    if n > 2:
        bump()
    while bump() < n:
        pass
    return count


@program
def star_arguments(x, n):
    def gather(first, *rest, scale=2, **options):
        return first, rest, scale, sorted(options.items())

    return gather(*range(n + 1), **{"b": n, "a": 1}), gather(n, *x.shape, scale=n)


@program
def decorators_with_arguments(x, n):
    def repeated(times):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(value):
                for _ in range(times):
                    value = function(value)
                return value

            return wrapper

        return decorate

    @repeated(n)
    def double(value):
        return value * 2

    return double(x), double.__name__


@program
def generators_are_lazy(x, n):
    log = []

    def numbers():
        for i in range(n):
            log.append(i)
            yield i

    source = numbers()
    first = next(source, None)
    log.append(-1)
    return first, list(zip(source, "ab")), list(source), log


@program
def generators_take_what_is_sent(x, n):
    def running_total():
        total = 0
        while True:
            total += yield total

    def scaled():
        step = yield 0
        while True:
            step = yield step * n

    machine = scaled()
    next(machine)
    return [machine.send(i) for i in range(n)]


@program
def generator_cleans_up_when_closed(x, n):
    log = []

    def guarded():
        try:
            yield n
            yield -n
        finally:
            log.append("closed")

    source = guarded()
    log.append(next(source))
    source.close()
    return log


@program
def comprehensions(x, n):
    i = "outer"
    pairs = [(i, j) for i in range(n) if i % 2 == 0 for j in range(i)]
    last = None
    squares = {i: (last := i * i) for i in range(n)}
    return i, pairs, squares, last, sorted({i % 3 for i in range(n)})


@program
def try_in_every_order(x, n):
    log = []
    for i in range(n + 1):
        try:
            log.append(6 // (i - 1))
            if i == 2:
                continue
            if i == 4:
                break
        except ZeroDivisionError as error:
            log.append(type(error).__name__)
        else:
            log.append("else")
        finally:
            log.append("finally")
    return log


@program
def finally_overrides_a_return(x, n):
    def pick():
        try:
            return x[2]
        finally:
            if n < 2:
                return n

    return pick()


@program
def variables_hold_their_values_when_an_operator_raises(x, n):
    step = 0
    try:
        step = 1
        x[0]
        step = 2
        x[4]
        step = 3
    except IndexError:
        step *= 10
    return step


@program
def an_error_passes_through_idle_cleanup(x, n):
    try:
        with contextlib.nullcontext():
            try:
                if n == 1:
                    raise KeyError("one")
                return x[2]
            finally:
                unused = 1
    except IndexError:
        return "index"


class TooLongError(ValueError):
    def __init__(self, length):
        super().__init__(f"{length} is too long")
        self.length = length


@program
def exceptions_of_ones_own(x, n):
    try:
        if n > 2:
            raise TooLongError(n)
        if n == 0:
            raise KeyError(n)
    except (TypeError, TooLongError) as error:
        return str(error), error.length, error.args
    return None


@contextlib.contextmanager
def logged(log, name):
    log.append(f"enter {name}")
    try:
        yield name.upper()
    except IndexError:
        log.append("swallowed")
    finally:
        log.append(f"exit {name}")


@program
def with_statements(x, n):
    log = []
    with logged(log, "a") as a, logged(log, "b") as b:
        log.append(a + b)
        log.append(x[2].item())
    with contextlib.suppress(ZeroDivisionError):
        log.append(1 / n)
    return log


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


class Point(NamedTuple):
    x: int
    y: int = 0

    def norm(self):
        return abs(self.x) + abs(self.y)


@dataclasses.dataclass(order=True)
class Box:
    width: int
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.area = self.width**2


@program
def match_statements(x, n):
    def describe(value):
        match value:
            case Point(0, y):
                return f"axis {y}"
            case Box(width=w) if w > 2:
                return "wide"
            case [first, *rest] if rest:
                return first, rest
            case {"size": 1 | 3 as size, **others}:
                return size, others
            case int() | float():
                return "number"
            case _:
                return None

    return [describe(value) for value in (Point(n, 2), Box(n), x.tolist(), {"size": n, "k": 0}, n, "text")]


@program
def recursion(x, n):
    def is_even(k):
        return k == 0 or is_odd(k - 1)

    def is_odd(k):
        return k != 0 and is_even(k - 1)

    def fibonacci(k, memo):
        if k not in memo:
            memo[k] = k if k < 2 else fibonacci(k - 1, memo) + fibonacci(k - 2, memo)
        return memo[k]

    return is_even(n), fibonacci(5 * n, {})


@program
def dataclasses_and_named_tuples(x, n):
    box = Box(n)
    box.tags.append(n)
    other = dataclasses.replace(box, width=2)
    point = Point(n)._replace(y=-2)
    facts = box == other, box < other, other.tags is box.tags, other.area, repr(box), repr(point)
    return facts, dataclasses.asdict(box), dataclasses.astuple(other), point._asdict(), point.norm()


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
def sets(x, n):
    seen = set(range(n)) | {10}
    seen.discard(1)
    seen ^= {0, 20}
    return sorted(seen), n in seen, seen <= set(range(30)), len(frozenset(seen) - {10})


@program
def strings(x, n):
    text = "é,b" * n
    parts = text.split(",")
    shown = f"{n:03d}|{n / 7:.2f}|{text!r:>8}|{x.shape}|{x.dtype}|{n=}"
    return (
        parts,
        text[::-1],
        len(text),
        "-".join(parts).replace("b", str(n)),
        shown,
        "%d%%" % n,
        "{1}{0}".format(n, "a"),
    )


@program
def numbers(x, n):
    m = n - 4
    whole = m // 3, m % 3, divmod(m, -3), m**2, 2**m, m >> 1, ~m, True + m, round(m / 2), int(m / 3)
    return whole, math.gcd(n, 4), math.isclose(n, 1), math.floor(m / 4), math.comb(n, 2), math.log(n)


@program
def chained_comparisons_and_truth(x, n):
    return 0 < n <= 3 != 4, n or "none", n and [n], not x.tolist(), (n, 1) < (3, 2), n in (0, 1.0)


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
def aliases_stay_aliases(x, n):
    row = [n]
    grid = [row] * 2
    if n > 1:
        grid[0].append(1)
    shallow, deep = copy.copy(grid), copy.deepcopy(grid)
    row += [2]
    return grid, shallow, deep, deep[0] is deep[1], shallow[0] is row


@program
def a_list_grows_while_it_is_walked(x, n):
    queue = [n]
    for item in queue:
        if item > 0:
            queue.append(item - 2)
    del queue[::2]
    queue[1:1] = "ab"
    return queue


@program
def dict_views_are_live(x, n):
    table = {"a": n}
    keys, values = table.keys(), table.values()
    table["b"] = 2
    seen = []
    for value in table.values():
        table["b"] = n + 10
        seen.append(value)
    return len(keys), list(values), "b" in keys, seen, isinstance(values, tuple)


@program
def a_class_that_no_path_uses(x, n):
    class Unused:
        def cached_square(self):
            return n

    return cached_square(3)


@program
def tuples_of_one_number(x, n):
    sizes = (n,) if n > 1 else (n, 1)
    return [row for row in x[None].tolist()], sizes


@program
def names_that_may_be_unbound(x, n):
    for i in range(n):
        found = i
    return found


@program
def equal_keys_are_one_key(x, n):
    return {1: "int", 1.0: "float", True: "bool", n: "n"}, {n, float(n)} == {n}  # noqa: F601


@program
def a_mutable_default_is_shared(x, n):
    def f(v, acc=[]):
        acc.append(v)
        return len(acc)

    return [f(i) for i in range(n)], f(0)


@program
def order_of_evaluation(x, n):
    log = []

    def t(v):
        log.append(v)
        return v

    d = {t(1): t(2), t(3): t(n)}
    a = [0, 0, 0, 0]
    a[t(0)], a[t(1)] = t(5), t(6)
    t(x).add(t(7))
    i = 0
    i, a[i] = 2, 9
    return log[:8], a


@program
def augmented_assignment_keeps_aliases(x, n):
    y = x.clone()
    z = y
    k = n
    m = k
    y += 1
    k += 1
    t = (y,)
    items = [y]
    items[0] *= 2
    s = {1}
    u = s
    s |= {n}
    return z, m, t, sorted(u)


@program
def bools_are_ints(x, n):
    b = n > 1
    return (
        b + b,
        b & True,
        b | 2,
        -b,
        isinstance(b, int),
        type(b) is int,
        sum([b, b]),
        [1, 2][b],
        x * b,
        abs(b),
        max(b, 0),
        b is True,
    )


@program
def extremes_of_ties_and_nan(x, n):
    nan = float("nan") * n
    return (
        max(nan, 1),
        max(1, nan),
        min(n, float(n)),
        min(float(n), n),
        sorted([n, 1.0, True]),
        max([(n, "a"), (1, "b")]),
        nan == nan,
        nan in [nan],
    )


@program
def iterators_are_used_up(x, n):
    it = iter(range(n + 3))
    pairs = list(zip(it, it))
    it2 = iter([1, 2, 3, 4])
    for v in it2:
        if v > n:
            break
    return pairs, list(it2)


@program
def generator_expressions_bind_late(x, n):
    k = 1
    g = (i * k for i in range(n))
    k = 5
    items = [1, 2]
    m = map(lambda v: v + n, items)
    items.append(3)
    return list(g), list(m), list(m)


@program
def identity_of_tensors(x, n):
    items = [x, x + 1]
    return x in items, items.index(x), {x: 1}[x], x is x.contiguous(), x is x.float(), x is x[:]


@program
def sizes_keep_their_class(x, n):
    s = x[None].shape
    return (
        type(s[1:]) is torch.Size,
        type(s + (1,)) is torch.Size,
        type((1,) + s) is torch.Size,
        s == (1, n),
        s == [1, n],
        list(s * 2),
        str(s[1:]),
        isinstance(tuple(s), torch.Size),
    )


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_program_matches_eager(function):
    check(function, *SIZES)


def test_an_integer_past_64_bits_overflows():
    def power(base, exponent):
        return base**exponent

    compiled = rushlight.script(power, (2, 3))
    for version in (compiled, reloaded(compiled)):
        assert version(2, 62) == 2**62
        with pytest.raises(OverflowError):
            version(2, 63)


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


def test_cleanup_that_makes_no_code_catches_nothing():
    def guarded(x):
        with contextlib.nullcontext():
            return x + 1

    assert "core::try" not in str(rushlight.script(guarded).graph)
