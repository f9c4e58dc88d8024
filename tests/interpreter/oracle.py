"""Runs one IR node, and holds what it does against eager PyTorch and CPython."""

import functools
import json
from collections import deque

import torch
from torch.utils._pytree import tree_leaves

from rushlight import _core

KINDS = [
    (type(None), "None"),
    (torch.Tensor, "Tensor"),
    (deque, "list"),
    (frozenset, "set"),
    *((t, t.__name__) for t in (bool, int, float, complex, str, tuple, list, dict, set, slice)),
    *((t, t.__name__) for t in (torch.dtype, torch.device, torch.layout, torch.memory_format)),
]
WITHOUT_OUTPUT = ("py::setitem", "py::delitem", "py::setattr")


def kind_of(value):
    return next((name for cls, name in KINDS if isinstance(value, cls)), "Any")


def spell(literal):
    if isinstance(literal, tuple):
        return "(" + "".join(spell(item) + "," for item in literal) + ")"
    return json.dumps(literal) if isinstance(literal, str) else repr(literal)


@functools.cache
def program_of(kind, count, **attributes):
    names = [f"a{index}" for index in range(count)]
    inputs = ", ".join("%" + name for name in names)
    spelled = ", ".join(f"{name}={spell(value)}" for name, value in attributes.items())
    node = f"{kind}{f'[{spelled}]' if spelled else ''}({inputs})"
    body = f"{node} %r = core::constant[value=None]" if kind in WITHOUT_OUTPUT else f"%r = {node}"
    return _core.Program.parse(
        f"method f({', '.join(names)}) = @f function @f({inputs}) {{ {body} core::return(%r) }}"
    )


def node(kind, **attributes):
    """A function that runs the node on its arguments, and checks what the compiler is told of it."""

    def run(*args, **kwargs):
        inputs = [*args, *kwargs.values()]
        keywords = {"keywords": tuple(kwargs)} if kwargs else {}
        versions = [(t, t._version) for t in tree_leaves(inputs) if isinstance(t, torch.Tensor)]
        generator = torch.get_rng_state() if versions else None
        result = program_of(kind, len(inputs), **attributes, **keywords).run("f", inputs)
        if not attributes.keys() & {"spread", "overload"}:
            types = [kind_of(value) for value in inputs]
            method = attributes.get("method", False)
            summary = _core.summarize(kind, attributes.get("name", ""), types, list(kwargs), method)
            if summary is not None:
                check_summary(summary, result)
                if versions and not summary["writes"]:
                    assert all(t._version == version for t, version in versions), "wrote unannounced"
                    assert torch.equal(generator, torch.get_rng_state()), "drew numbers unannounced"
        return result

    return run


def check_summary(summary, result):
    assert kind_of(result) in summary["result"], summary
    if isinstance(result, tuple | list):
        assert all(kind_of(item) in summary["element"] for item in result if kind_of(item) != "Any"), summary
        if summary["items"]:
            assert all(kind_of(item) in kinds for item, kinds in zip(result, summary["items"], strict=True))


def clone(value):
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    if type(value) in (list, tuple):
        return type(value)(clone(item) for item in value)
    if isinstance(value, dict):
        return type(value)((key, clone(item)) for key, item in value.items())
    return value.copy() if isinstance(value, set | deque) else value


def assert_same(got, expected, values=True):
    assert type(got) is type(expected), f"{got!r} is not of the type of {expected!r}"
    if isinstance(expected, torch.Tensor):
        assert (got.shape, got.dtype, got.layout) == (expected.shape, expected.dtype, expected.layout)
        assert (got.requires_grad, got.device) == (expected.requires_grad, expected.device)
        if expected.layout == torch.strided:
            assert got.stride() == expected.stride()
        if values and not expected.is_meta:
            torch.testing.assert_close(got, expected, equal_nan=True)
    elif isinstance(expected, tuple | list | deque):
        assert len(got) == len(expected), f"{got!r} != {expected!r}"
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, values)
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()), values)
    elif isinstance(expected, set | frozenset):
        assert got == expected
    else:
        assert repr(got) == repr(expected)


def too_big(value):
    if isinstance(value, tuple):
        return any(map(too_big, value))
    return type(value) is int and not -(2**63) <= value < 2**63


def outcome(function, args, kwargs):
    args, kwargs = clone(args), clone(kwargs)
    torch.default_generator.manual_seed(0)
    try:
        result = function(*args, **kwargs)
    except (AssertionError, _core.CompileError):
        raise
    except Exception as error:
        return type(error), args
    return OverflowError if too_big(result) else (
        result,
        [result is arg for arg in args if mutable(arg)],
    ), args


def mutable(value):
    return isinstance(value, torch.Tensor | list | dict | set | deque)


def agree(compiled, eager, *args, **kwargs):
    """The same result or type of exception, the same identity of the result, and the same mutations."""
    got, expected = outcome(compiled, args, kwargs), outcome(eager, args, kwargs)
    try:
        assert_same(got, expected)
    except AssertionError as error:
        raise AssertionError(f"{eager} on {args} {kwargs}: got {got[0]}, expected {expected[0]}") from error
