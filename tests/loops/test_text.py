"""The text form of loop programs, and their verifier."""

import pytest

from programs import opt, opt_error

#: It has every opcode, and each place of a buffer.
PROGRAM = """\
loops vector_bytes=16
subroutine 0 words=2 {
  buffer @0: float32 at %0
  buffer @2: float32 per_task 4
  %0: int64 = argument 0 ()
  %1: int64 = argument 1 ()
  parallel (%1, 64) {
    %2: int64 = task_begin ()
    %3: int64 = task_end ()
    %4: float32x4 = declare (float32(0.0))
    %5: int64x4 = for 4 (%2, %3) {
      %6: int64 = add (%5, 0)
      %7: float32x4 = load @0 (%6, 1)
      %8: int64x4 = lane ()
      %9: float32x4 = cast (%8)
      %10: float32x4 = muladd (%7, %9, float32(0.1))
      assign (%4, %10)
    }
    %11: float32x4 = read (%4)
    %12: float32 = across max (%11)
    store float32 @2 (0, 0, %12)
  }
  return done ()
}
kernel words=3 {
  buffer @0: float32 stack 100
  buffer @1: int64 table [0, -1, 1, 0, 0, 2]
  %0: int64 = address @0 ()
  %1 = block () {
    step () {
      invoke 0 (%0, 100)
      invoke_each @1 (%0)
    }
    %2: int64 = call poll ()
    %3: bool = eq (%2, 0)
    when (%3) {
      return interrupted ()
    }
    %4: bool = argument 0 (1)
    when (%4) {
      repeat %1 ()
    }
    exit %1 ()
  }
  yield 2 (-0.5)
  return bad_index site=3 ()
}
"""


def test_it_reads_back_the_same():
    assert opt(PROGRAM) == PROGRAM


def test_it_goes_on_to_machine_code():
    assert "define internal i32 @subroutine(" in opt(PROGRAM, "--stop-after", "llvm")
    assert "\nkernel:" in opt(PROGRAM, "--stop-after", "assembly")


@pytest.mark.parametrize(
    ("right", "wrong", "problem"),
    [
        ("lane ()", "lanes ()", "line 14, column 21: there is no instruction lanes"),
        ("int64x4 = lane", "int64x = lane", "expected a type"),
        ("cast (%8)", "cast (%80)", "%80 is not defined"),
        ("at %0", "at %77", "line 3, column 26: %77 is not defined"),
        ("call poll", "call home", "expected a service"),
        ("subroutine 0", "subroutine 1", "numbered from 0"),
        # These are read, and then fail to verify.
        ("max (%11)", "max (%10)", "line 20, column 5: across: an operand is not visible here"),
        ("float32(0.1)", "0.1", "an operand's type does not fit"),
        ("int64x4 = lane", "int64x3 = lane", "no power of two"),
        ("float32x4 = load", "float32x8 = load", "its lanes are not its loop's"),
        ("float32x4 = load", "float64x4 = load", "its element type is not its buffer's"),
        ("load @0", "load @1", "its buffer is nowhere"),
        ("for 4", "for 2", "a vector loop steps by its lanes"),
        ("assign (%4,", "assign (%7,", "only read and assign take a variable"),
        ("task_end ()", "argument 0 ()", "it cannot stand in a task"),
        ("call poll ()", "task_end ()", "it stands in no task"),
        ("invoke 0 (%0, 100)", "invoke 0 (%0)", "a scalar for each of the subroutine's words"),
        ("invoke 0 (%0, 100)", "invoke 1 (%0, 100)", "no such subroutine"),
        ("invoke 0 (%0, 100)", "exit %1 ()", "with no step or task between"),
        ("[0, -1, 1,", "[0, -2, 1,", "does not give each word"),
        ("0, 0, 2]", "0, 0]", "does not give each word"),
        ("    exit %1 ()\n", "", "control runs off the end of its body"),
        ("  return done ()\n", "", "line 2, column 14: control runs off the end"),
        ("int64 = address", "float32 = address", "it has another type than that"),
        ("int64x4 = lane", "int64 = lane", "it has another type than that"),
        ("across max", "across and", "it must fold a vector"),
        ("muladd (%7, %9, float32(0.1))", "xor (%7, %9)", "it does not take this element type"),
        ("call poll", "call scratch", "its service takes another number of operands"),
        ("yield 2", "yield 3", "one of the call's words"),
    ],
)
def test_a_mistake_is_named(right, wrong, problem):
    assert PROGRAM.count(right) == 1
    assert problem in opt_error(PROGRAM.replace(right, wrong))
