"""Library calls that CPython works out when compiling."""

import bisect
import collections
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import json
import os
import pickle
import types
import zlib

import pytest
import torch

import rushlight
from oracle import Programs, check

program = Programs()


def scale(x, factor=2, *, offset=0):
    return x * factor + offset


class Stage:
    def __init__(self, size):
        self.size = size

    def __call__(self, x, extra=None):
        return x + self.size


@program
def signatures(x, n):
    parameters = inspect.signature(scale).parameters
    kinds = [one.kind == one.KEYWORD_ONLY for one in parameters.values()]
    return sorted(parameters.keys()), parameters["factor"].default, parameters.get("y"), kinds


@program
def signatures_of_what_the_code_makes(x, n):
    def local(a, /, b=n, *rest, c, **more):
        yield a

    made = [local, functools.wraps(scale)(lambda *args: 0), Stage(n), Stage(n).__call__]
    names = [list(inspect.signature(one).parameters) for one in made]
    kinds = inspect.isgeneratorfunction(local), inspect.isclass(local), inspect.isfunction(local)
    return names, inspect.signature(local).parameters["b"].default, kinds


@program
def signatures_of_run_time_objects(x, n):
    return [len(inspect.signature(stage.__call__).parameters) for stage in [Stage(i) for i in range(n)]]


@program
def signatures_of_what_the_data_choose(x, n):
    stages = [Stage(n), scale] if n > 2 else [lambda y: y]
    names = [
        list(inspect.signature(one.__call__ if type(one) is Stage else one).parameters) for one in stages
    ]
    chosen = Stage(1).__call__ if n > 2 else scale
    return names, len(inspect.signature(chosen).parameters), inspect.isgeneratorfunction(chosen)


@program
def binding_run_time_values(x, n):
    bound = inspect.signature(scale).bind(x, offset=n)
    bound.apply_defaults()
    return bound.arguments, scale(*bound.args, **bound.kwargs)


@program
def serialised_keys(x, n):
    cache = {pickle.dumps({"a": (1, 2.0)}): x, json.dumps([1, None]): n}
    return cache[pickle.dumps({"a": (1, 2.0)})], pickle.dumps({}) in cache, cache["[1, null]"]


@program
def a_named_tuple_class(x, n):
    pair = collections.namedtuple("Pair", "left right", defaults=[0])
    made = pair(x) if n > 2 else pair(x + 1, n)
    return made.left, made._replace(left=None), made._fields


@program
def each_named_tuple_class_is_its_own(x, n):
    first = collections.namedtuple("One", "a", defaults=[0])
    second = collections.namedtuple("One", "a", defaults=[False])
    return first().a, second().a, isinstance(first(), second), first.__module__


@program
def bisection(x, n):
    items = [0, 1, 1, 3, *range(4, n)]
    places = bisect.bisect(items, n), bisect.bisect_left(items, n, 1), bisect.bisect(items, -n, key=abs)
    bisect.insort(items, n)
    return places, items, bisect.bisect_left(x.tolist(), 2.0)


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_a_constant_follows_what_it_was_made_from():
    table = {"a": [1]}

    def target(x, amount=1):
        return x

    def describe(n):
        return json.dumps(table), inspect.signature(target).parameters["amount"].default

    compiled = rushlight.script(describe, (0,))
    table["a"].append(2)
    target.__defaults__ = (5,)
    assert compiled(0) == ('{"a": [1, 2]}', 5)


@pytest.mark.parametrize("value", [lambda n: n, lambda n: types.SimpleNamespace(a=1)])
def test_pickling_anything_but_constant_data_is_refused(value):
    with pytest.raises(rushlight.CompileError, match="can run only when compiling"):
        rushlight.script(lambda n: len(pickle.dumps(value(n))), (0,))


def test_hashes_paths_and_installed_packages_are_constants():
    def describe(x):
        digest = hashlib.sha256(b"a")
        digest.update(b"b")
        installed = importlib.util.find_spec("no_such_package") is None, importlib.metadata.version("numpy")
        return digest.hexdigest(), zlib.crc32(b"a"), os.path.splitext(os.path.join("a", "b.c")), installed

    check(describe, torch.ones(2))


def test_a_method_that_is_written_in_c_is_no_method_to_inspect():
    def kinds(x):
        methods = x.add, [].append, (1).__add__, torch.nn.Tanh().forward
        return [(inspect.ismethod(one), inspect.isbuiltin(one)) for one in methods]

    check(kinds, torch.ones(2))
