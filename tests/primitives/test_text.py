"""The text form of primitive programs, and their verifier."""

import pytest

from programs import opt, opt_error

#: It has every payload, and each kind of constant.
PROGRAM = """\
primitives words=8 {
  %0: int64 = argument() word=1 hint=100
  %1: float64 = argument() word=2 hint=-0.0
  %2: int64 = mul(%0, 2)
  %3: bool = lt(1, %0)
  %4: float32[%0, 4] = input() word=0 strides=[4, 1]
  %5: float32[4, 4] = input() word=3 strides=[1, 4] frozen
  %6: int64[3] = input() word=4 strides=[1]
} guards(%3) {
  %7: float32[%0, 4] = contract(%4, %5) space=[%0, 4, 4] free=2 left=[i0, i2] right=[i2, i1] result=[i0, i1]
  %8: float32[%2, 4] = concat(%7, %4) axis=0
  %9: float32[%0] = view(%8) map=[1 + 2 * i0, 0]
  %10: float32[%0] = scan(%9) combine=max axes=[0]
  %11: float32[3] = gather(%10, %6)
  %12: float32[%0] = scatter(%10, %11, %6) combine=add
  %13: float32[%0] = block() ^0 {
    loop(%12, 0) ^1 (%14: float32[%0], %15: int64) {
      %16: float32 = reduce(%14) combine=add axes=[0]
      %17: bool = lt(%16, float32(0.1))
      when(%17) {
        exit(%14) ^0
      }
      %18: bool = eq(%15, 1000)
      when(%18) {
        fail() raised site=1
      }
      %19: float32[%0] = where(True, %14, float32(nan))
      %20: int64 = add(%15, 1)
      repeat(%19, %20) ^1
    }
  }
  %21: int64 = view(%6) map=[2]
  %22: int64 <= %0 = min(%21, %0)
  %23: int64[%22] = iota()
  %24: int64 = reduce(%23) combine=add axes=[0]
  %25: bool = le(int32(-7), int32(3))
  check(%25) bad_index site=2
  yield(%24) word=7
  %26: float32[%0] = update(%13, %11) map=[i0]
  %27: float32[%0] = output(%26) number=0 strides=[1]
  %28: float32[%0, 4] = attend(%4, %5) causal strict
  %29: int64[%0, 2] = sort(%4) top descending
  %30: float32[4, 6] = lu(%5)
  commit(%4, %13) map=[i0, 3]
}
"""


def test_it_reads_back_the_same():
    assert opt(PROGRAM) == PROGRAM


def test_names_comments_and_line_ends_do_not_matter():
    typed = PROGRAM.replace("%0", "%rows").replace("^1", "^turn").replace("\n", " // note\r\n")
    assert opt(typed) == PROGRAM


@pytest.mark.parametrize("hint", [100, 0, -1])
def test_it_goes_on_to_loops(hint):
    assert "return raised site=1" in opt(PROGRAM.replace("hint=100", f"hint={hint}"), "--stop-after", "loops")


@pytest.mark.parametrize(
    ("right", "wrong", "problem"),
    [
        ("contract(%4, %5)", "contract(%4, %99)", "line 10, column 38: %99 is not defined"),
        ("contract(%4, %5)", "multiply(%4, %5)", "there is no primitive multiply"),
        ("contract(%4, %5)", "contract(%4)", "another number of operands"),
        ("%8: float32", "%7: float32", "%7 is defined twice"),
        ("2 * i0", "2 * i1", "expected an index"),
        ("hint=100", "hint=0.5", "the hint has another type"),
        ("exit(%14) ^0", "exit(%14) ^7", "this label is not defined"),
        ("raised", "sorry", "expected a status"),
        ("words=8", "words=-1", "out of range"),
        # These are read, and then fail to verify.
        (
            "contract(%4, %5)",
            "contract(%5, %6)",
            "line 10, column 3: contract: its operands' element types do not fit",
        ),
        ("space=[%0, 4, 4]", "space=[%0, 4, 5]", "a map reaches past the end"),
        ("result=[i0, i1]", "result=[i0, i2]", "must take the free dimensions"),
        ("attend(%4, %5)", "attend(%4, %4, %5)", "another number of operands"),
        ("float32(0.1)", "0.1", "lt: its operands' element types do not fit"),
        ("update(%13,", "update(%14,", "an operand is not visible here"),
        ("map=[i0, 3]", "map=[i0]", "its map does not fit the ranks"),
        ("gather(%10, %6)", "gather(%10, %6, %6)", "an index for each dimension"),
        ("max axes=[0]", "max axes=[1]", "its axes are not ascending dimensions"),
        ("int64 <= %0", "int64", "a size varies, and has no limit"),
        ("      repeat(%19, %20) ^1\n", "", "control runs off the end"),
        ("repeat(%19, %20)", "repeat(%20, %19)", "do not fit what receives them"),
        ("exit(%14) ^0", "exit(%14, 0) ^1", "a block for an exit"),
        ("guards(%3)", "guards(%2)", "a guard must be a bool"),
        ("lt(%16, float32(0.1))", "add_overflows(%16, %16)", "it does not take this element type"),
        ("combine=max", "combine=and", "it cannot combine these elements with that"),
        ("[%2, 4] = concat", "[%2, 5] = concat", "its pieces do not fit"),
        ("map=[i0, 3]\n}", "map=[i0, 3]\n", "expected '}'"),
        ("word=7", "word=8", "past the end of the call's"),
        ("bad_index", "done", "its status is no error"),
        ("min(%21, %0)", "track(%21)", "left over from a transform"),
    ],
)
def test_a_mistake_is_named(right, wrong, problem):
    assert PROGRAM.count(right) == 1
    assert problem in opt_error(PROGRAM.replace(right, wrong))
