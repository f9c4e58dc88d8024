import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from rushlight import _core

parse = _core.Program.parse

FIBONACCI = """
    method f(n: int) = @f
    function @f(%n: int) {
      %zero = core::constant[value=0]
      %one = core::constant[value=1]
      %r = core::loop(%zero, %zero, %one) ^l { (%i: int, %a, %b)
        %more: bool = py::lt(%i, %n)
        core::if(%more) ^a { core::exit ^a } { core::exit(%a) ^l }
        %c = py::add(%a, %b)
        %j = py::add(%i, %one)
        core::repeat(%j, %b, %c) ^l
      }
      core::return(%r)
    }"""

DEPTH = """
    method f(n: int) = @f
    function @f(%n: int) {
      %one = core::constant[value=1]
      %last: bool = py::eq(%n, %one)
      core::if(%last) ^a { core::return(%one) } { core::exit ^a }
      %m = py::sub(%n, %one)
      %below = core::call[callee="f"](%m)
      %r = py::add(%below, %one)
      core::return(%r)
    }"""


def test_a_loop_and_overflow():
    assert parse(FIBONACCI).run("f", [90]) == 2880067194370816120
    with pytest.raises(OverflowError):
        parse(FIBONACCI).run("f", [100])


def test_a_repeat_moves_its_values_at_once():
    program = parse("""
        method f(x, y, z, n: int) = @f
        function @f(%x, %y, %z, %n: int) {
          %one = core::constant[value=1]
          %r = core::loop(%x, %y, %z, %n) ^l { (%a, %b, %c, %i: int)
            %more: bool = py::truth(%i)
            core::if(%more) ^a { core::exit ^a } { %t = py::tuple(%a, %b, %c) core::exit(%t) ^l }
            %j = py::sub(%i, %one)
            core::repeat(%c, %a, %b, %j) ^l
          }
          core::return(%r)
        }""")
    assert program.run("f", [[1], [2], [3], 4]) == ([3], [1], [2])


def test_recursion_is_deep_but_bounded_on_any_stack():
    program = parse(DEPTH)
    assert program.run("f", [1500]) == 1500
    with pytest.raises(RecursionError):
        program.run("f", [0])
    previous = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(RecursionError):
            pool.submit(program.run, "f", [0]).result()
    finally:
        threading.stack_size(previous)


CATCHING = """
    location #0 "model.py" 7 4 8 "pick" "    x[i]"
    method f(x, i) = @f
    function @f(%x, %i) {
      %r = core::try() ^t {
        %none = core::constant[value=None]
        %stop: bool = py::is(%i, %none)
        core::if(%stop) ^s { core::refuse[reason="an arm that was not compiled"]() } { core::exit ^s }
        %item = py::getitem(%x, %i) #0
        core::exit(%item) ^t
      } { (%e: object)
        %lookup: bool = py::is_class[classes=("LookupError",)](%e)
        core::if(%lookup) ^a { core::exit ^a } { core::raise(%e) }
        %text = py::builtin[name="str"](%e)
        core::exit(%text) ^t
      }
      core::return(%r)
    }"""


def test_try_catches_errors_of_python_and_torch():
    program = parse(CATCHING)
    assert program.run("f", [[4], 0]) == 4
    assert program.run("f", [{}, "k"]) == "'k'"
    assert program.run("f", [torch.ones(1), 3]) == "index 3 is out of bounds for dimension 0 with size 1"


def test_an_error_raised_again_keeps_its_first_line():
    with pytest.raises(TypeError, match=r"(?s)not subscriptable.*model\.py.*line 7.*x\[i\]"):
        parse(CATCHING).run("f", [5, 0])


def test_a_refusal_is_not_caught():
    with pytest.raises(_core.CompileError, match="an arm that was not compiled"):
        parse(CATCHING).run("f", [[], None])
    with pytest.raises(RuntimeError, match=r"assumption.*an arm that was not compiled"):
        _core.Entry(parse(CATCHING), "f", [], {})([], None)


def test_closures_outlive_their_call_but_its_state_does_not():
    text = """
        slot 0 "scale": int
        method f(k) = @f
        function @f(%k) { %g = core::closure[callee="g"](%k) core::return(%g) }
        function @g(%k, %x) { %s = SCALE %y = py::mul(%x, %s) core::return(%y) }"""
    assert parse(text.replace("SCALE", "py::pos(%k)")).run("f", [3], [5])(2) == 6
    with pytest.raises(_core.CompileError, match="state"):
        parse(text.replace("SCALE", "core::load[slot=0]")).run("f", [3], [5])(2)


def test_a_dead_tensor_is_freed_before_the_call_ends():
    seen = []

    @torch.library.custom_op("rushlight_test::watch", mutates_args=())
    def watch(x: torch.Tensor) -> torch.Tensor:
        seen.append([reference() is not None for reference in references])
        references.append(weakref.ref(x))
        return x + 1

    references = []
    parse("""
        method f(x) = @f
        function @f(%x) {
          %a: Tensor = rushlight_test::watch(%x)
          %b: Tensor = rushlight_test::watch(%a)
          %c: Tensor = rushlight_test::watch(%b)
          core::return(%c)
        }""").run("f", [torch.ones(1)])
    assert seen[-1] == [True, False]


def test_grad_mode_and_autocast_set_by_compiled_code():
    program = parse("""
        method f(x) = @f
        function @f(%x) {
          %on = core::constant[value=True]
          %off = core::constant[value=False]
          %cpu = core::constant[value="cpu"]
          %0 = py::builtin[name="torch._C._set_grad_enabled"](%off)
          %1 = py::builtin[name="torch.set_autocast_enabled"](%cpu, %on)
          %a = py::matmul(%x, %x)
          %2 = py::builtin[name="torch.set_autocast_enabled"](%cpu, %off)
          %3 = py::builtin[name="torch._C._set_grad_enabled"](%on)
          %4 = py::builtin[name="torch.clear_autocast_cache"]()
          %b = py::matmul(%x, %x)
          %r = py::tuple(%a, %b)
          core::return(%r)
        }""")
    x = torch.eye(2, requires_grad=True)
    a, b = program.run("f", [x])
    assert (a.dtype, a.requires_grad, b.dtype) == (torch.bfloat16, False, torch.float32)
    assert torch.equal(torch.autograd.grad(b.sum(), x)[0], torch.full((2, 2), 2.0))


def test_a_signal_stops_an_endless_loop():
    program = parse(
        "method f() = @f function @f() { %r = core::loop() ^l { core::repeat ^l } core::return(%r) }"
    )
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            program.run("f", [])
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_threads_share_a_program():
    program = parse("method f(x, y) = @f function @f(%x, %y) { %z = aten::pow(%x, %y) core::return(%z) }")
    x = torch.full((2,), 2.0)
    calls = [(x, 3), (3, x), (x, x), (x, torch.tensor(0.5))] * 200
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda call: program.run("f", call), calls)
    assert all(torch.allclose(result, torch.pow(*call)) for result, call in zip(results, calls, strict=True))
