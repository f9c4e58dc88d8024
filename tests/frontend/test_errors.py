"""What a CompileError says, what is assumed instead, and where a run-time error points."""

import random
import time
import traceback

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded

X = torch.ones(2)


def through_numpy(x):
    return x + np.tanh(x)


class Outer(nn.Module):
    def forward(self, x):
        return through_numpy(x) * 2


def test_a_compile_error_shows_the_line_the_calls_why_and_a_way_out():
    with pytest.raises(rushlight.CompileError) as raised:
        rushlight.script(Outer(), X)
    text = str(raised.value)
    assert "cannot run without Python" in text and "Write it with tensor operations" in text
    assert text.index("return through_numpy(x) * 2") < text.index("return x + np.tanh(x)")
    assert text.rstrip().endswith("    return x + np.tanh(x)\n               ^^^^^^^^^^")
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
        (lambda x: x * random.random(), "only the running Python process knows"),
        (lambda x: x * time.time(), "only the running Python process knows"),
        (lambda x: traceback.format_exc(), "only the running Python process knows"),
        (lambda x: x * np.random.rand(), "without Python"),
        (lambda x: x.numpy(), "numpy"),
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
    with pytest.raises(rushlight.CompileError, match="np.tanh"):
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
