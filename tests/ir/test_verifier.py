import pytest

from programs import opt_error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = py::list", "does not end with a terminator"),
        ("core::return core::return", "is not the last node"),
        ("core::block ^a { %y = py::list core::exit ^a } core::return(%y)", "not in scope"),
        ("core::block ^a { core::exit ^a } core::exit ^a", "no enclosing node"),
        ("core::block ^a { core::repeat ^a } core::return", "not a loop"),
        ("%y = core::block ^a { core::exit ^a } core::return", "has 0 inputs where 1 belong"),
        ("%y: str = core::block ^a { core::exit(%x) ^a } core::return", "gives int where str belongs"),
        ("core::if(%x) { core::return } { core::return } core::return", "gives int where bool belongs"),
        ("core::loop(%x) { core::return } core::return", "has 0 parameters where 1 belong"),
        ("core::block { core::return(%x) } core::return", "has 0 inputs where 1 belong"),
        ("%y = py::add(%x) core::return", "has 1 inputs where 2 belong"),
        ("py::neg(%x) core::return", "has 0 outputs where 1 belong"),
        ("%y = py::getattr(%x) core::return", 'needs the attribute "name"'),
        ("%y = py::getattr[name=1](%x) core::return", "cannot have 1"),
        ('%y = aten::add[keywords=("a", "b")](%x) core::return', "too few inputs"),
        ("%y = aten::add[spread=(1,)](%x) core::return", "spreads an argument"),
        ("%y = core::load[slot=1] core::return", "names slot 1"),
        ("core::store[slot=0](%x) core::return", "writes a constant slot"),
        ('core::call[callee="g"] core::return', "not a function"),
        ('%y = py::handle[class="C"] core::return', "not a class"),
        ("%y = py::unpack[star=1](%x) core::return", "stars an output"),
    ],
)
def test_each_rule_is_enforced(body, message):
    assert message in opt_error(f'slot 0 "w" constant function @f(%x: int) {{ {body} }}')


def test_a_method_matches_its_function():
    assert "differ in their parameters" in opt_error("method f() = @f function @f(%x) { core::return(%x) }")
    assert "must return one value" in opt_error("method f() = @f function @f() { core::return }")
