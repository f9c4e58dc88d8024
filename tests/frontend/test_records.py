"""Dicts and objects whose keys depend on a branch, and keyword arguments that come from them."""

import collections
import types

import pytest
import torch

import rushlight
from oracle import Programs, check

program = Programs()


def options_for(n):
    options = {"first": 1}
    if n > 2:
        options["keepdim"] = True
    options["middle"] = n
    if n % 2:
        options["name"] = "sin"
    return options


def takes(first, *, keepdim=False, name="cos", **rest):
    return first, keepdim, name, rest


@program
def reading(x, n):
    options = options_for(n)
    found = "keepdim" in options, options.get("name"), options.get("keepdim", 5), len(options), bool(options)
    return found, list(options), list(options.values()), [pair for pair in options.items()], options


@program
def a_missing_key_raises(x, n):
    return options_for(n)["keepdim"]


@program
def taking_out(x, n):
    options = options_for(n)
    taken = options.pop("keepdim", None), options.pop("first"), options.setdefault("name", "tan")
    del options["middle"]
    return taken, options


@program
def deleting_what_may_be_missing(x, n):
    options = options_for(n)
    del options["name"]
    return options


@program
def a_key_that_is_set_again_keeps_or_finds_its_place(x, n):
    options = options_for(n)
    options["keepdim"] = False
    return list(options), takes(**options)


@program
def the_order_differs_between_paths(x, n):
    options = {}
    if n > 2:
        options["a"], options["b"] = 1, 2
    else:
        options["b"], options["a"] = 3, 4
    return takes(0, **dict(options))


@program
def a_keyword_that_one_of_two_dicts_has(x, n):
    first, second = {}, {"j": 1}
    (first if n > 2 else second)["k"] = n
    return takes(0, **first, **second)


@program
def a_keyword_twice_for_a_built_in(x, n):
    return "{name}".format(name=1, **options_for(n))


@program
def an_unbound_method_with_a_run_time_number_of_arguments(x, n):
    sets = [frozenset((i, i + 2)) for i in range(n)]
    return sorted(frozenset.union(*sets)), sorted({1, 2, 3}.difference(*sets))


@program
def copies_and_unions(x, n):
    options = options_for(n)
    both = {"name": "abs", **options}, options | {"last": 0}, {"keepdim": 0} | options
    copy = options.copy()
    copy.update(options_for(n + 1))
    return both, copy, collections.OrderedDict(options), options == options_for(3), list(reversed(options))


@program
def keywords_of_python_functions(x, n):
    return takes(**options_for(n)), takes(**{key: 0 for key in options_for(n)}, more=1)


@program
def a_keyword_that_may_be_unexpected(x, n):
    return (lambda first, middle, name=None: (first, middle, name))(**options_for(n))


@program
def a_keyword_that_may_be_given_twice(x, n):
    return takes(name="x", **options_for(n))


@program
def a_keyword_that_may_be_missing(x, n):
    return (lambda keepdim, **rest: keepdim)(**options_for(n))


@program
def keywords_of_an_operator(x, n):
    options = {"dtype": torch.float64} if n % 2 else {}
    if n > 2:
        options["keepdim"] = True
    return x.sum(0, **options)


@program
def keys_that_a_loop_adds(x, n):
    seen = {}
    for i in range(n):
        seen["odd" if i % 2 == 1 else "even"] = i
        if i == 1:
            seen["late"] = seen.get("late", 0) + 1
    return takes(0, **seen)


@program
def attributes_that_a_loop_adds(x, n):
    state = types.SimpleNamespace(function="sin")
    for i in range(n):
        state.last, state.total = i, getattr(state, "total", 0) + i
    return getattr(torch, state.function)(x), hasattr(state, "last"), getattr(state, "total", None)


@program
def a_loop_that_changes_the_record_raises(x, n):
    options = options_for(n)
    for key in options:
        if key == "keepdim":
            options["new"] = 0
    return options


@program
def a_run_time_key(x, n):
    options, key = options_for(n), ["name", "keepdim"][n // 4]
    return key in options, options.get(key)


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


@pytest.mark.parametrize("function", [keywords_of_an_operator, attributes_that_a_loop_adds])
def test_nothing_of_a_record_exists_at_run_time(function):
    graph = str(rushlight.script(function, (torch.ones(3), 3)).graph)
    assert "py::dict" not in graph and "py::object" not in graph


def test_keywords_from_a_dict_that_the_caller_passes():
    calls = [{"first": 1}, {"z": 1, "first": 2, "name": "a", "y": 2}, {"name": "b"}, {"first": 1, "more": 2}]
    check(lambda options: takes(more=0, **options), *calls)
    check(lambda options: (lambda first, name=0: (first, name))(**options), *calls)
    check(lambda options: takes(**options), {"first": 1}, {"first": 1, 2: 3})


def test_an_operator_refuses_keywords_that_only_the_caller_knows():
    compiled = rushlight.script(lambda x, options: x.sum(0, **options), (torch.ones(2), {}))
    assert compiled(torch.ones(2), {}) == 2
    with pytest.raises(rushlight.CompileError, match="names of these keyword arguments"):
        compiled(torch.ones(2), {"keepdim": True})


def test_a_test_that_is_made_again_tells_whether_the_key_is_there():
    def twice(first: int | None, second: int | None):
        record = {}
        for _ in range(2):
            for name, value in (("first", first), ("second", second)):
                if value is not None:
                    record[name] = value
        return takes(0, **record)[3].get("second"), [name for name in record if name == "absent"]

    check(twice, (1, 2), (None, 2), (1, None))
