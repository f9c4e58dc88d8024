"""Tables of calls, each of which runs as one kernel beside eager."""

import re

import torch

import standalone
from machine_code import (
    assert_same,
    assert_wholly_native,
    function_from,
    layout,
    script,
    tensors_in,
)


def calls_in(table):
    return re.split(r"; |\n +", table.strip())


def program_of(table, names, folder):
    lines = "".join(f"        ({call}),\n" for call in calls_in(table))
    header = "from torch import fft, linalg, special\n"
    return function_from(f"{header}def program({', '.join(names)}):\n    return (\n{lines}    )\n", folder)


def compare_each(table, got, want, **tolerance):
    for call, ours, eagers in zip(calls_in(table), got, want, strict=True):
        try:
            assert_same(ours, eagers, **tolerance)
            assert layout(tensors_in(ours))[0] == layout(tensors_in(eagers))[0], "its strides differ"
        except AssertionError as error:
            raise AssertionError(f"{call}: {error}") from error


@torch.no_grad()
def check_table(table, folder, *calls, repeats=1, **tolerance):
    """Each call is a dict of arguments. One that is repeated gets a kernel for its own sizes."""
    program = program_of(table, calls[0], folder)
    compiled = script(program, tuple(calls[0].values()))
    for arguments in calls:
        want = program(*arguments.values())
        for _ in range(repeats):
            compare_each(table, compiled(*arguments.values()), want, **tolerance)
    assert_wholly_native(compiled, repeats * len(calls))


def check_derivatives(table, folder, arguments, *, transform="torch.func.grad(f)(x)", **tolerance):
    """A transform of a weighted sum of each call, by the argument `x`."""
    total = "lambda x: (lambda y: (y * y.detach().cos()).sin().sum())({})"
    derivatives = [transform.replace("(f)", f"({total.format(call)})") for call in calls_in(table)]
    program = program_of("; ".join(derivatives), arguments, folder)
    compiled = script(program, tuple(arguments.values()))
    # With grad off, eager's Hessian of `solve` or `det` takes the factors for constants.
    want = program(*arguments.values())
    with torch.no_grad():
        got = compiled(*arguments.values())
    for call, ours, eagers in zip(calls_in(table), got, want, strict=True):
        torch.testing.assert_close(ours, eagers, msg=lambda text, call=call: f"{call}: {text}", **tolerance)
    assert_wholly_native(compiled, 1)


@torch.no_grad()
def check_library(table, folder, inputs, *calls, **tolerance):
    """The same table in a standalone library, which has nothing to fall back on. `inputs` are by name."""
    program = program_of(table, inputs, folder)
    library = standalone.build(program, list(inputs.values()), folder / "library", example=calls[0])
    with library.start() as model:
        for arguments in calls:
            results = zip(calls_in(table), model(*arguments), program(*arguments), strict=True)
            for call, ours, eagers in results:
                torch.testing.assert_close(
                    ours, eagers, equal_nan=True, msg=lambda text, call=call: f"{call}: {text}", **tolerance
                )
    return library
