"""contextlib."""

import contextlib

import pytest

from oracle import Programs

program = Programs()


@contextlib.contextmanager
def yielding(times, log):
    try:
        for turn in range(times):
            yield turn
    finally:
        log.append("left")


@program
def a_generator_must_yield_once(x, n):
    log = []
    try:
        with yielding(n, log) as turn:
            log.append(turn)
    except RuntimeError as error:
        log.append(str(error))
    return log


@program
def stop_iteration_passes_through_a_generators_block(x, n):
    log = []
    try:
        with yielding(1, log):
            log.append(next(iter(range(n))))
    except StopIteration:
        log.append("stopped")
    return log


@program
def a_generators_context_serves_once(x, n):
    context = yielding(1, [])
    with context:
        pass
    if n > 3:
        with context:
            pass
    return n


@program
def a_generators_context_decorates(x, n):
    log = []

    @yielding(1, log)
    def note(value):
        log.append(value)

    note(n)
    note(-n)
    return log


@program
def suppress_takes_subclasses_only(x, n):
    with contextlib.suppress(LookupError, TypeError), contextlib.suppress():
        return x[1] * (1 // (n - 3))
    return None


@program
def closing_closes(x, n):
    def rows(log):
        try:
            yield from range(n)
        finally:
            log.append(-1)

    log = []
    with contextlib.closing(rows(log)) as source:
        log.append(next(source, None))
    return log


@program
def a_callback_pushes_another(x, n):
    log = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: log.append(0))
        stack.callback(lambda: stack.callback(lambda: log.append(n)))
    return log, stack.__exit__(None, None, None)


@program
def a_stack_hands_over_its_callbacks(x, n):
    log = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: log.append(n))
        later = stack.pop_all()
    log.append(-1)
    later.close()
    return log


@program
def an_exit_replaces_or_swallows_the_exception(x, n):
    log = []

    def swallow(cls, value, traceback):
        log.append(isinstance(value, KeyError))
        return n != 3

    def fail():
        if n > 0:
            raise KeyError(n)

    with contextlib.ExitStack() as stack:
        stack.push(swallow)
        stack.callback(fail)
        log.append(1 // (n - 1) > 0)
    return log


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)
