"""What a CompileError says, what is assumed instead, and where a run-time error points."""

import inspect
import random
import re
import threading
import time
import traceback

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded
from rushlight._frontend.prelude import TREATMENTS

X = torch.ones(2)


def through_numpy(x):
    return x + np.sinc(x)


class Outer(nn.Module):
    def forward(self, x):
        return through_numpy(x) * 2


def test_a_compile_error_shows_the_line_the_calls_why_and_a_way_out():
    with pytest.raises(rushlight.CompileError) as raised:
        rushlight.script(Outer(), X)
    text = str(raised.value)
    assert "known only at run time" in text and "Write it with tensor operations" in text
    assert text.index("return through_numpy(x) * 2") < text.index("return x + np.sinc(x)")
    assert text.rstrip().endswith("    return x + np.sinc(x)\n               ^^^^^^^^^^")
    assert __file__ in text and "_call_impl" not in text


def defines_a_class(x):
    class Local:
        pass

    return Local()


async def asynchronous(x):
    return x


def sends_through(x):
    def inner():
        received = yield x
        yield received

    def outer():
        yield from inner()

    source = outer()
    next(source)
    return source.send(1)


def returns_from_a_generator(x):
    def source():
        return x
        yield

    return next(source())


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: x * random.random(), "cannot be drawn"),
        (lambda x: x * time.process_time(), "only the running Python process knows"),
        (lambda x: traceback.format_exc(), "only the running Python process knows"),
        (lambda x: x * np.random.rand(), "cannot be drawn"),
        (lambda x: open("file"), "open"),
        (lambda x: eval("x"), "eval"),
        (defines_a_class, "class is defined inside"),
        (sends_through, "yield from"),
        (returns_from_a_generator, "returns a value"),
        (asynchronous, "async"),
    ],
)
def test_what_needs_python_is_refused(function, reason):
    with pytest.raises(rushlight.CompileError, match=reason):
        rushlight.script(function, X)


def test_a_path_that_the_example_avoids_is_an_assumption():
    def mostly(x):
        return through_numpy(x) if x.sum() < 0 else x

    with pytest.raises(rushlight.CompileError):
        rushlight.script(mostly).graph
    compiled = rushlight.script(mostly, X)
    assert "is not reached: NumPy" in rushlight.explain(compiled)
    with pytest.raises(rushlight.CompileError, match="np.sinc"):
        compiled(-X)
    with pytest.raises(RuntimeError, match="assumption"):
        reloaded(compiled)(-X)


def test_a_refusal_is_not_caught_by_the_program():
    def hopeful(x):
        try:
            return through_numpy(x)
        except Exception:
            return x

    with pytest.raises(rushlight.CompileError):
        rushlight.script(hopeful, X)


def failing(x, n):
    if n == 0:
        return x @ torch.ones(3)
    if n == 1:
        return [x][n]
    if n == 2:
        return {"a": x}[str(n)]
    assert n != 3, "three"
    if n == 4:
        return x.missing
    return 1 // (n - 5)


@pytest.mark.parametrize(
    "n, line", enumerate(["x @ torch", "[x][n]", "[str(n)]", "assert n != 3", "x.missing", "1 // (n - 5)"])
)
def test_a_run_time_error_keeps_its_type_and_shows_its_line(n, line):
    with pytest.raises(Exception) as eager:
        failing(X, n)
    compiled = rushlight.script(failing, (X, 6))
    for version in (compiled, reloaded(compiled)):
        with pytest.raises(eager.type) as raised:
            version(X, n)
        assert raised.type is eager.type
        assert line in "".join(traceback.format_exception_only(raised.value))


def chains(x, n):
    try:
        try:
            return 1 // n
        except ZeroDivisionError as error:
            raise ValueError("no share") from error
    except ValueError as error:
        if x.sum() > 0:
            raise
        return type(error.__cause__).__name__, error.__suppress_context__


def test_an_exception_has_its_cause_and_its_context():
    compiled = rushlight.script(chains, (X, 1))
    for version in (compiled, reloaded(compiled)):
        assert version(-X, 0) == chains(-X, 0)
        with pytest.raises(ValueError) as raised:
            version(X, 0)
        assert type(raised.value.__cause__) is type(raised.value.__context__) is ZeroDivisionError


class SeesTracebacks:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.failed = trace is not None
        return True


def test_exit_is_given_a_traceback():
    def program(x, n):
        with SeesTracebacks() as manager:
            x[n]
        return manager.failed

    compiled = rushlight.script(program, (X, 0))
    assert (compiled(X, 0), compiled(X, 5)) == (False, True)


def reads_a_context(x):
    try:
        raise KeyError
    except KeyError as error:
        return error.__context__ is None


@pytest.mark.parametrize(
    "function, reason",
    [
        (reads_a_context, "__context__"),
        (lambda x: threading.Thread().start(), "call of `threading.Thread.__init__`"),
        (lambda x: re.sub("a", lambda y: y, "a"), "`re.sub`.* given the function `<lambda>`"),
        (lambda x: inspect.currentframe(), "`inspect.currentframe`"),
        (lambda x: sorted([x], cmp=None), "this form of the call"),
    ],
)
def test_a_refusal_names_the_users_call(function, reason):
    with pytest.raises(rushlight.CompileError, match=reason):
        rushlight.script(function, X)


def test_an_error_that_eager_does_not_raise_is_a_compile_error(monkeypatch):
    calls = []

    def correct(x):
        calls.append(1)
        return x

    def with_a_gap(x):
        calls.append(1)
        return x.missing

    monkeypatch.setitem(TREATMENTS, id(correct), (correct, ("replace", with_a_gap)))
    for example in (X, None):
        with pytest.raises(rushlight.CompileError, match=r"eager PyTorch does not(.|\n)*x.missing"):
            rushlight.script(lambda x: correct(x), example)(X)
    assert calls == []


def test_an_error_that_eager_raises_too_waits_for_the_call():
    compiled = rushlight.script(failing, (X, 4))
    with pytest.raises(AttributeError):
        compiled(X, 4)


def test_a_rehearsal_leaves_a_function_that_is_passed_in_as_it_was():
    def program(x, function):
        return function(x) if x.sum() > 0 else through_numpy(x)

    norm, total = nn.BatchNorm1d(2), 0

    def counting(x):
        nonlocal total
        total += 1

    for function in (norm, counting):
        rushlight.script(program)(torch.ones(3, 2), function)
    assert norm.num_batches_tracked == 1 and total == 1


def test_what_an_exception_keeps_in_c_is_refused_and_not_missing():
    def program(n):
        try:
            raise OSError(2, "absent") if n else OSError(3, "gone")
        except OSError as error:
            return getattr(error, "errno", None)

    with pytest.raises(rushlight.CompileError, match="'errno' of this exception"):
        rushlight.script(program, (1,))
