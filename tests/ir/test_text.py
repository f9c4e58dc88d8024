import pytest

from programs import opt, opt_error

EVERYTHING = r"""class "Point" tuple bases ("tuple",) fields ("x", "y")
class "Color.RED" enum value 1
slot 0 "mix.weight": Tensor constant
slot 1 "cache": None|Tensor
method forward(x: Tensor positional, "größe": int = 3, flag: Any|Unbound = None keyword) = @"Cell.forward"
location #0 "cell.py" 7 4 9 "forward" "    self.mix(x)"
location #1 "linear.py" 20 0 0 "forward" "\treturn \"é\"" in "mix" library from #0

function @"Cell.forward"(%x: Tensor, %"größe": int, %flag) {
  %0 = core::constant[value=0]
  %x.1: Tensor = core::loop(%0, %x) ^loop0 #0 { (%i: int, %h: Tensor)
    %1: bool = py::lt(%i, %"größe") !pure
    core::if(%1) ^if1 {
      core::exit ^if1
    } {
      core::exit(%h) ^loop0
    }
    %2: Tensor = aten::add[keywords=("alpha",), method=True](%h, %x, %i) !reads|raises|allocates #1
    core::repeat(%i, %2) ^loop0
  }
  core::try ^try2 {
    core::store[slot=1](%x.1)
    core::exit ^try2
  } { (%error: object)
    core::raise(%error)
  }
  core::return(%x.1)
}
"""


def test_the_text_form_round_trips():
    assert opt(EVERYTHING) == EVERYTHING


@pytest.mark.parametrize(
    "literal",
    [
        *["None", "True", "Ellipsis", "Unbound", "-9223372036854775808", "()", "((1,), 2.0)"],
        *["-0.0", "0.1", "5e-324", "1.7976931348623157e+308", "inf", "-inf", "nan", "nan(-2251799813685247)"],
        *["complex(-0.0, inf)", 'dtype("float32")', 'device("cuda:0")', "slice(None, -1, 2)"],
        r'"a\x00\x1b\xff\xed\xa0\x80\n\\\"日本"',
    ],
)
def test_literals_keep_their_bits(literal):
    assert f"[value={literal}]" in opt(
        f"function @f() {{ %0 = core::constant[value={literal}] core::return }}"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("core::return(%y)", "line 2, column 16: %y is not defined"),
        ("%x = py::list", "%x is defined twice"),
        ("%y = py::nothing", "there is no operation py::nothing"),
        ("%y: integer = py::list", "there is no type integer"),
        ("%y = core::constant[value=9223372036854775808]", "expected a literal"),
        ('%y = core::constant[value="open', "the string does not end"),
        ("core::exit ^a", "^a is not defined"),
        ("core::return #0", "no location above"),
        pytest.param("core::block {" * 5000, "regions nest deeper", id="deep regions"),
        pytest.param("%y = core::constant[value=" + "(" * 5000, "literals nest deeper", id="deep literal"),
    ],
)
def test_bad_text_is_named(body, message):
    assert message in opt_error(f"function @f(%x) {{\n{body}\n}}")
