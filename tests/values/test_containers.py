import itertools
import math
import operator
import random
from collections import OrderedDict, deque

import pytest
import torch

from interpreter.oracle import agree, node
from rushlight import _core

BOUNDS = [None, -9, -2, 0, 1, 3, 9]
SLICES = [slice(*parts) for parts in itertools.product(BOUNDS, BOUNDS, [None, 2, -1, -3, 0])]
INDICES = [0, 3, 4, -4, -5, True, 1.0, None, "a", (0,), [0], torch.tensor(1), *SLICES]
CONTAINERS = [
    [1, 2, 3, 4],
    (1, 2, 3, 4),
    "aé€😀",
    torch.Size([1, 2, 3, 4]),
    deque("abcd"),
    {0: 1, "a": 2},
    {1},
    5,
]


@pytest.mark.parametrize("container", CONTAINERS, ids=lambda value: type(value).__name__)
def test_items(container):
    agree(node("py::len"), len, container)
    for index in INDICES:
        agree(node("py::getitem"), operator.getitem, container, index)
        agree(node("py::delitem"), operator.delitem, container, index)
        agree(node("py::setitem"), operator.setitem, container, index, [7, 8])
    for item in (1, 1.0, "é", None, [1]):
        agree(node("py::contains"), operator.contains, container, item)
    for function in (list, tuple, set, sorted, min, max):
        agree(node("py::builtin", name=function.__name__), function, container)


def call(name):
    return lambda receiver, *args, **kwargs: getattr(receiver, name)(*args, **kwargs)


@pytest.mark.parametrize("receiver", [[], [3, 1, 2, 1], deque([3, 1, 2]), deque([3, 1], 2)], ids=repr)
def test_list_and_deque_methods(receiver):
    calls = {
        "append appendleft remove index count": [(1,), (9,), ()],
        "extend extendleft": [([5, 6, 7],), (5,)],
        "insert": [(1, 9), (-9, 9), (9, 9)],
        "pop popleft clear reverse copy rotate": [()],
        "rotate": [(-4,), (2,)],
    }
    if isinstance(receiver, list):
        calls |= {"pop": [(0,), (-9,)], "sort": [()], "index": [(1, 2), (1, -9, 1)]}
    for names, argument_lists in calls.items():
        for name, arguments in itertools.product(names.split(), argument_lists):
            agree(node("py::method", name=name), call(name), receiver, *arguments)


@pytest.mark.parametrize("receiver", [{}, {"a": 1, 2: [3]}, OrderedDict(a=1, b=2)], ids=repr)
def test_dict_methods(receiver):
    for name in ("keys", "values", "items"):
        agree(node("py::method", name=name), lambda d, name=name: list(call(name)(d)), receiver)
    calls = {
        "get pop setdefault": [("a",), (2.0,), ("z",), ("z", 5)],
        "get setdefault": [([],)],
        "update": [({"a": 5, "c": 6},), ([("k", 1)],), ([(1, 2, 3)],)],
        "popitem clear copy": [()],
        "move_to_end": [("a",), ("b", False), ("z",)],
    }
    for names, argument_lists in calls.items():
        for name, arguments in itertools.product(names.split(), argument_lists):
            agree(node("py::method", name=name), call(name), receiver, *arguments)


def test_sorting_is_stable_and_follows_cpython_with_nans():
    rng = random.Random(0)
    for size, reverse in itertools.product([2, 5, 30, 200], [False, True]):
        items = [rng.choice([1, 1.0, True, 2, 0.5, -3]) for _ in range(size)]
        agree(node("py::builtin", name="sorted"), sorted, items, reverse=reverse)
    agree(node("py::builtin", name="sorted"), sorted, [3.0, math.nan, 1.0, 2.0, math.nan, 0.0])


def listed_after(name):
    """The order of a set after a method has run on it, and of the set that the method gives."""
    return _core.Program.parse(f"""
        method f(a, b) = @f
        function @f(%a, %b) {{
          %given = py::method[name="{name}"](%a, %b)
          %text = py::builtin[name="repr"](%given)
          %own = py::builtin[name="repr"](%a)
          %both = py::tuple(%text, %own)
          core::return(%both)
        }}""")


@pytest.mark.parametrize(
    "name",
    [
        "union",
        "intersection",
        "difference",
        "symmetric_difference",
        "update",
        "intersection_update",
        "difference_update",
        "symmetric_difference_update",
        "issubset",
        "issuperset",
        "isdisjoint",
    ],
)
def test_sets_keep_the_order_of_cpython(name):
    def make(seed):
        rng = random.Random(seed)
        pool = [*range(-20, 300, 7), 0.5, 1e20, -2.25, (1, 2), (3, (4.5,)), 2**62]
        a, b = (set(rng.choices(pool, k=rng.choice([0, 3, 6, 25, 60]))) for _ in range(2))
        for member in rng.choices(pool, k=5):
            a.discard(member)
        return a, b if seed % 3 else list(b)

    program = listed_after(name)
    for seed in range(200):
        a, b = make(seed)
        assert program.run("f", make(seed)) == (repr(getattr(a, name)(b)), repr(a)), seed


def test_a_dict_survives_many_removals():
    program = _core.Program.parse("""
        method f(d, n: int) = @f
        function @f(%d, %n: int) {
          %one = core::constant[value=1]
          core::loop(%one) ^l { (%i: int)
            %done: bool = py::eq(%i, %n)
            core::if(%done) ^a { core::exit ^l } { core::exit ^a }
            py::setitem(%d, %i, %i)
            %old = py::sub(%i, %one)
            py::delitem(%d, %old)
            %next = py::add(%i, %one)
            core::repeat(%next) ^l
          }
          core::return(%d)
        }""")
    assert list(program.run("f", [{"a": 1, 0: 0, "z": 2}, 5000])) == ["a", "z", 4999]


def test_unpacking():
    program = _core.Program.parse("""
        method two(x) = @two
        method star(x) = @star
        function @two(%x) { %a, %b = py::unpack(%x) %r = py::tuple(%a, %b) core::return(%r) }
        function @star(%x) { %a, %b, %c = py::unpack[star=1](%x) %r = py::tuple(%a, %b, %c) core::return(%r) }
    """)

    def two(x):
        a, b = x
        return a, b

    def star(x):
        a, *b, c = x
        return a, b, c

    for x in [(1,), [1, 2], "abcd", {1: 2, 3: 4}, torch.eye(2), torch.tensor(1), None]:
        agree(lambda x: program.run("two", [x]), two, x)
        agree(lambda x: program.run("star", [x]), star, x)
