"""Callables as values: passed to `map_` and its kin, kept in attributes and containers, and returned."""

import math
from collections.abc import Callable
from typing import Protocol

import pytest
import torch
from torch import nn

import rushlight
from machine_code import kernel_runs
from oracle import check, reloaded

X, Y = torch.linspace(-2, 2, 12).view(3, 4), torch.linspace(1, 3, 4)


@pytest.fixture(autouse=True)
def machine_code_at_once(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")


@rushlight.script
class Mapper(nn.Module):
    def forward(self, x, y, functor: Callable):
        return x.map_(y, functor)


def hypotenuse(a, b):
    return math.sqrt(a * a + b * b)


def blending(share):
    return lambda a, b: a * share + b * (1 - share)


class Clip(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.limit = limit

    def forward(self, a, b):
        return min(a * b, self.limit)


class Plain:
    def forward(self, a, b):
        return a - b if a > 0 else b

    __call__ = forward


FUNCTORS = [
    hypotenuse,
    lambda a, b: a + b,
    blending(0.25),
    blending(0.5),
    Clip(0.5).forward,
    Clip(1.5),
    Plain(),
    max,
]


def assert_maps_natively(compiled, given, function):
    before = kernel_runs(compiled)
    x = X.clone()
    assert compiled(x, Y, given) is x
    torch.testing.assert_close(x, X.clone().map_(Y, function))
    assert kernel_runs(compiled) == before + 1, rushlight.explain(compiled)


def test_the_graph_needs_no_example():
    graph = Mapper().graph
    (node,) = [node for node in graph.nodes() if node.kind() == "aten::map_"]
    assert "%functor: function" in str(graph) and "functor" in str(list(node.inputs())[-1])


@pytest.mark.parametrize("make", [Mapper, lambda: reloaded(Mapper())], ids=["compiled", "loaded"])
def test_each_call_may_pass_another_callable(make):
    mapper = make()
    for functor in FUNCTORS:
        assert_maps_natively(mapper, functor, functor)


class ByProtocol(Protocol):
    def forward(self, a: float, b: float) -> float: ...


@rushlight.interface
class ByInterface:
    def forward(self, a: float, b: float) -> float:
        pass


# Newer versions of torch keep it only in the module that defines it.
@torch.jit._script.interface
class ByTorchInterface:
    def forward(self, a: float, b: float) -> float:
        pass


@pytest.mark.parametrize("description", [ByProtocol, ByInterface, ByTorchInterface])
def test_an_object_typed_by_an_interface(description):
    class ThroughForward(nn.Module):
        def forward(self, x, y, functor: description):
            return x.map_(y, functor.forward)

    compiled = rushlight.script(ThroughForward())
    for version in (reloaded(compiled), compiled):
        for functor in (Clip(0.5), Plain(), Clip(2.0)):
            assert_maps_natively(version, functor, functor.forward)


def test_a_changed_attribute_of_the_callable_is_seen():
    mapper, clip = reloaded(Mapper()), Clip(0.5)
    for clip.limit in (0.5, 2.0, 1):
        assert_maps_natively(mapper, clip, clip)


def test_apply_and_map2():
    def both(x, y, unary: Callable, ternary: Callable):
        return x.apply_(unary).map2_(y, y + 1, ternary)

    loaded = reloaded(rushlight.script(both))
    calls = (Y, lambda a: a % 0.75, lambda a, b, c: a * b - c)
    torch.testing.assert_close(loaded(X.clone(), *calls), both(X.clone(), *calls))
    assert kernel_runs(loaded) >= 2


def test_errors_of_the_callable_keep_their_type():
    with pytest.raises(ZeroDivisionError):
        Mapper()(torch.zeros(2), torch.zeros(2), lambda a, b: a / b)
    with pytest.raises(TypeError):
        Mapper()(X.clone(), Y, lambda a: a)


def test_callables_in_attributes_and_containers():
    class Chooser(nn.Module):
        def __init__(self):
            super().__init__()
            self.combine = hypotenuse
            self.steps = [torch.relu, nn.Tanh().forward, lambda x: x * 3, self.halve]
            self.named = {"blend": blending(0.1), "clip": Clip(1.0)}

        def halve(self, x):
            return x / 2

        def forward(self, x, index, name):
            self.last = self.steps[index]
            return self.last(x).map_(x, self.combine).map_(x, self.named[name])

    compiled, eager = rushlight.script(Chooser(), (X, 0, "blend")), Chooser()
    for version in (reloaded(compiled), compiled):
        for call in [(X, 0, "blend"), (X, 1, "clip"), (X, -2, "clip"), (X, 3, "blend")]:
            torch.testing.assert_close(version(*call), eager(*call))


def test_functions_that_return_functions():
    def compose(first: Callable, times: int):
        def repeated(x):
            for _ in range(times):
                x = first(x)
            return x

        return repeated

    compiled = rushlight.script(compose)
    for version in (compiled, reloaded(compiled)):
        assert version(lambda x: x * 2, 3)(1) == 8
        assert version(version(lambda x: x + 1, 2), 5)(0) == 10

    def chosen(x, n):
        function = compose(torch.sin, n) if n > 1 else blending
        return function(x) if n > 1 else function(0.5)(x, n)

    check(chosen, (X, 2), (X, 0))


def test_a_returned_function_keeps_its_variables():
    @rushlight.script
    def counter(start: int):
        def advance(by):
            nonlocal start
            start += by
            return start

        return advance

    first, second = counter(0), counter(10)
    assert [first(1), second(1), first(2)] == [1, 11, 3]
