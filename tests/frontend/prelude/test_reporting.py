"""Warnings and logging, under the host's settings."""

import logging
import sys
import warnings

import pytest
import torch

import rushlight
from oracle import Programs, reloaded

program = Programs()


class DriftWarning(UserWarning):
    pass


@program
def ignored_inside_a_block(n: int):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.warn(f"inside {n}")
    if n > 1:
        warnings.warn("after")
    return n


@program
def ignored_by_category(n: int):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.warn("drifting", DriftWarning)
        if n > 1:
            warnings.warn("overflow", RuntimeWarning)
    return n


@program
def ignored_by_message(n: int):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SLOW")
        warnings.warn("slow path")
        if n > 1:
            warnings.warn("not slow")
    return n


@program
def ignored_on_one_path(n: int):
    with warnings.catch_warnings():
        if n > 1:
            warnings.simplefilter("ignore")
        warnings.warn("maybe")
    return n


@program
def ignored_from_here_on(n: int):
    warnings.simplefilter("ignore")
    warnings.warn("quiet")
    return n


@program
def caught_by_its_own_class(n: int):
    try:
        warnings.warn(DriftWarning("drifting"))
    except DriftWarning as warning:
        return str(warning)
    return n


@program
def caught_by_a_builtin_class(n: int):
    try:
        warnings.warn("overflow", RuntimeWarning)
    except RuntimeWarning as warning:
        return str(warning)
    return n


def outcome(function, n, *filter):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        warnings.simplefilter(*filter)
        try:
            result = function(n)
        except Warning as warning:
            result = repr(warning)
    return result, [str(one.message) for one in shown]


@pytest.mark.parametrize("name", program)
def test_warnings_follow_both_sets_of_filters(name):
    compiled = rushlight.script(program[name], (2,))
    loaded = reloaded(compiled)
    for n in (0, 2):
        for filter in [("error",), ("always",), ("ignore",)]:
            want = outcome(program[name], n, *filter)
            assert (outcome(compiled, n, *filter), outcome(loaded, n, *filter)) == (want, want)
        for action in ("error", "ignore"):
            assert outcome(compiled, n, action, DriftWarning) == outcome(
                program[name], n, action, DriftWarning
            )


def test_a_filter_that_is_not_ours_to_apply_is_no_error_until_it_matters():
    def by_module(n: int):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="elsewhere")
            warnings.warn("here")
        return n

    compiled = rushlight.script(by_module)
    assert outcome(compiled, 1, "always") == (1, ["here"])
    with pytest.raises(rushlight.CompileError, match="category alone"):
        outcome(compiled, 1, "error")


def test_a_shown_warning_is_not_raised():
    def shown(n: int):
        with warnings.catch_warnings(action="always"):
            warnings.warn("shown")
        return n

    assert outcome(rushlight.script(shown), 1, "error")[0] == 1


LOGGER = logging.getLogger("rushlight.tests.child")


def test_logging_evaluates_its_arguments_and_follows_the_level():
    def chatty(items: list):
        LOGGER.critical("%s", items.pop())
        if LOGGER.isEnabledFor(logging.DEBUG):
            LOGGER.debug("%s", items.pop())
        return items

    compiled, parent = rushlight.script(chatty), logging.getLogger("rushlight.tests")
    try:
        for level, left in [(logging.INFO, [1, 2]), (logging.DEBUG, [1]), (logging.ERROR, [1, 2])]:
            parent.setLevel(level)
            assert compiled([1, 2, 3]) == left
    finally:
        parent.setLevel(logging.NOTSET)


def test_code_that_looks_at_standard_output_is_rehearsed():
    def shift(x):
        return x + (sys.stdout is None)

    assert rushlight.script(shift, torch.ones(1))(torch.ones(1)).item() == 1


def test_a_write_to_a_stream_names_progress_bars():
    with pytest.raises(rushlight.CompileError, match="Turn the bar off"):
        rushlight.script(lambda x: sys.__stderr__.write("50%"), torch.ones(1))
