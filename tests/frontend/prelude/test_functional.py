"""functools and operator."""

import functools
import operator

import pytest

from oracle import Programs, check

program = Programs()


def gather(*args, **keywords):
    """Gives its arguments."""
    return args, keywords


gather.tag = "tagged"


def raised_by(action):
    try:
        action()
    except (TypeError, ValueError) as error:
        return type(error).__name__
    return None


@program
def partials_flatten(x, n):
    outer = functools.partial(functools.partial(gather, n, a=1, b=2), 5, b=n)
    outer.keywords["c"] = 3
    return outer(7, a=0), outer.func is gather, outer.args, isinstance(outer, functools.partial)


@program
def wraps_copies_what_a_function_says_of_itself(x, n):
    @functools.wraps(gather)
    def wrapper():
        return n

    @functools.wraps(gather, assigned=(), updated=())
    def bare():
        return n

    facts = (
        wrapper.__name__,
        wrapper.__qualname__,
        wrapper.__doc__,
        wrapper.tag,
        wrapper.__wrapped__ is gather,
    )
    return facts, bare.__name__, hasattr(bare, "tag"), wrapper()


@functools.total_ordering
class Version:
    def __init__(self, number, log):
        self.number, self.log = number, log

    def __eq__(self, other):
        return self.number == other.number

    def __lt__(self, other):
        return self.number < other.number

    @functools.cached_property
    def double(self):
        self.log.append(self.number)
        return self.number * 2

    def scaled(self, factor, offset):
        return self.number * factor + offset

    tripled = functools.partialmethod(scaled, 3)


@program
def total_ordering_fills_in_the_rest(x, n):
    a, b = Version(n, []), Version(1, [])
    return a <= b, a > b, a >= b, a != b, max(a, b).number


@program
def a_cached_property_runs_until_it_is_kept(x, n):
    log = []
    version = Version(n, log)
    if n > 1:
        log.append(version.double)
    first = version.double + version.double
    del version.double
    return first, version.double, log


@program
def partial_methods(x, n):
    return Version(n, []).tripled(1), Version.tripled(Version(2, []), offset=n)


@program
def keys_from_a_comparison_have_every_operator(x, n):
    key = functools.cmp_to_key(lambda a, b: b - a)
    a, b = key(n), key(1)
    return a < b, a <= b, a == b, a != b, a >= b, a > b, a.obj, raised_by(lambda: a < 1)


@functools.singledispatch
def kind_of(value):
    return "other"


kind_of.register(int, lambda value: "int")
kind_of.register(list, lambda value: "list")


@program
def single_dispatch_follows_the_bases(x, n):
    return kind_of(len(x)), kind_of(n > 1), kind_of([n]), kind_of(x), kind_of.dispatch(bool)(n)


@program
def operators_on_sequences(x, n):
    items = [n, 1, 3]
    same = operator.iconcat(items, (4, n))
    operator.delitem(items, 1)
    source = iter(items)
    searched = operator.countOf(items, 3), operator.indexOf(source, 3), list(source)
    return same is items, searched, operator.concat(items, [0]), operator.call(abs, -n)


@program
def bad_arguments(x, n):
    return [
        raised_by(action)
        for action in (
            lambda: functools.partial(n),
            lambda: functools.reduce(max, x, 0, 0),
            lambda: operator.concat(n, n),
            lambda: operator.concat(x, x),
            lambda: operator.indexOf([1], n),
            lambda: operator.itemgetter(),
            lambda: operator.attrgetter(1),
            lambda: operator.methodcaller(1),
        )
    ]


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


BINARY = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor".split()
BINARY += [f"i{name.rstrip('_')}" for name in BINARY] + "eq ne lt le gt ge".split()
UNARY = "neg pos invert inv not_ abs truth index".split()


def test_operators_on_numbers():
    binary, unary = ([getattr(operator, name) for name in names] for names in (BINARY, UNARY))
    check(lambda a, b: ([f(a, b) for f in binary], [f(a) for f in unary]), (7, 2), (-3, 3), (0, 1))
