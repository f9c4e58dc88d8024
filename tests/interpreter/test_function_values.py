"""Callables that are passed to compiled code are compiled on the way in."""

import functools
import gc
import math
import weakref

import pytest
import torch
from torch import nn

import rushlight
from rushlight import _core

APPLY = "%r = core::apply(%f, %x) core::return(%r)"
X = torch.tensor([1.0, -2.0, 3.0])


def entry(body, *, slots="", sources=()):
    """Like a loaded file, it knows nothing of what it will be given."""
    text = f"{slots} method m(f: function, x) = @m function @m(%f: function, %x) {{ {body} }}"
    return _core.Entry(_core.Program.parse(text), "m", list(sources), {})


@pytest.fixture
def compilations(monkeypatch):
    seen = []
    compile_ = _core.compile
    monkeypatch.setattr(_core, "compile", lambda *args: seen.append(None) or compile_(*args))
    return seen


def halve(x, by=2):
    return x / by


class Shift:
    def __init__(self, offset):
        self.offset = offset

    def forward(self, a, b=0.0):
        return a + b + self.offset

    def update(self, a):
        return a * self.doubled

    @property
    def doubled(self):
        return 2 * self.offset


def test_every_sort_of_callable():
    apply = entry(APPLY)
    layer = nn.Linear(3, 2)
    functions = [halve, lambda x: x + 1, torch.relu, layer, layer.forward, Shift(0.5).forward]
    functions += [functools.partial(halve, by=4), rushlight.script(halve), rushlight.script(layer)]
    for function in functions:
        torch.testing.assert_close(apply(function, X), function(X))
    assert apply(math.sqrt, 4) == 2.0
    assert entry("core::return(%f)")(layer, None) is layer


def test_it_is_compiled_and_never_run_as_python():
    with pytest.raises(rushlight.CompileError, match="open"):
        entry(APPLY)(lambda x: open(x), "name")  # noqa: SIM115


def test_a_closure_made_anew_is_compiled_once(compilations):
    apply = entry(APPLY)

    def scaling(scale, shift):
        return lambda x: x * scale + shift

    for scale in (1.0, 2.5, -3.0):
        shift = torch.rand(3)
        torch.testing.assert_close(apply(scaling(scale, shift), X), X * scale + shift)
    assert len(compilations) == 1


def test_a_closure_may_assign_its_variables():
    apply, count = entry(APPLY), 0

    def counting(x):
        nonlocal count
        count += x
        return count

    assert (apply(counting, 2), apply(counting, 3), count) == (2, 5, 5)


def test_methods_attributes_and_keywords():
    use = entry("""
        %g = py::getattr[name="forward"](%f)
        %d = py::getattr[name="doubled"](%f)
        %y = core::apply[keywords=("b",)](%g, %x, %d)
        %z = py::method[name="update"](%f, %y)
        %h = py::hasattr[name="backward"](%f)
        %r = py::tuple(%z, %h)
        core::return(%r)""")
    assert use(Shift(3), 1) == (60, False)
    with pytest.raises(AttributeError, match="forward"):
        use(halve, 1)


def test_a_map_crosses_once_and_is_explained(monkeypatch):
    program = _core.Program.parse("""
        method m(f: function, x) = @m
        function @m(%f: function, %x) { %r = aten::map_[method=True](%x, %x, %f) core::return(%r) }""")
    monkeypatch.setattr(rushlight._api.function_values.Cache, "call", None)
    mapping, x = _core.Entry(program, "m", [], {}), X.clone()
    assert mapping(Shift(0.5).forward, x) is x
    assert torch.equal(x, 2 * X + 0.5)
    assert "In Shift.forward" in rushlight._api.function_values.explain_callees(program)


def test_both_sides_see_each_others_changes():
    state, log = {"total": torch.zeros(())}, []

    def record(items):
        items.append(len(log))
        log.append(state["total"] + 1)
        state["total"] = state["total"] + 10
        return items

    run = entry(
        """%one = core::constant[value=1]
           %t = core::load[slot=0]  %u = py::add(%t, %one)  core::store[slot=0](%u)
           %0 = py::method[name="append"](%x, %one)
           %mine = py::list(%one)
           %back = core::apply(%f, %mine)
           %same = py::is(%back, %mine)  %n = py::len(%x)  %v = core::load[slot=0]
           %r = py::tuple(%mine, %same, %n, %v)
           core::return(%r)""",
        slots='slot 0 "total": Tensor',
        sources=[(state, "total")],
    )
    assert run(record, log) == ([1, 1], True, 2, 11)
    assert log == [1, 2]


def test_a_change_that_the_caller_cannot_follow_is_an_error():
    shift = Shift(1.0)

    def bump(x):
        shift.offset += x

    body = "%0 = core::apply(%f, %x) %r = core::load[slot=0] core::return(%r)"
    with pytest.raises(RuntimeError, match="takes as fixed"):
        entry(body, slots='slot 0 "offset": float', sources=[(vars(shift), "offset")])(bump, 1.0)


def test_its_exceptions_come_out_as_themselves_or_are_caught():
    class NegativeError(ValueError):
        pass

    def check(x):
        if x < 0:
            raise NegativeError(x)
        return 1 // x

    catching = entry("""
        %r = core::try() ^t { %y = core::apply(%f, %x) core::exit(%y) ^t } { (%e: object)
          %known: bool = py::is_class[classes=("ArithmeticError",)](%e)
          core::if(%known) ^a { core::exit(%known) ^t } { core::raise(%e) }
          core::raise(%e)
        }
        core::return(%r)""")
    assert catching(check, 0) is True
    with pytest.raises(NegativeError) as raised:
        catching(check, -4)
    assert raised.value.args == (-4,)


def test_callables_are_let_go():
    apply, layer, data = entry(APPLY), nn.Tanh(), torch.ones(100_000)
    references = weakref.ref(layer), weakref.ref(data)
    apply(layer, X)
    apply((lambda captured: lambda x: x + captured.sum())(data), X)
    del layer, data, apply
    gc.collect()
    assert [reference() for reference in references] == [None, None]
