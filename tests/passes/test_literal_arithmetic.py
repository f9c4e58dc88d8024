import itertools
import operator
import re

import pytest

from programs import opt

VALUES = [True, False, 0, 1, -1, 7, -3, 2**53 + 1, 2**63 - 1, -(2**63), 0.0, -0.0, 2.5, 2.0**53]
VALUES += [float("inf"), float("nan"), None, "a", (), (1, 2), (1.0, 2)]
BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "and",
    "or",
    "xor",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "contains",
    "getitem",
]


def spell(value):
    return repr(value).replace("'", '"')


@pytest.mark.parametrize("name", [*BINARY, "neg", "truth", "len"])
def test_what_is_folded_has_pythons_value(name):
    function = len if name == "len" else getattr(operator, name, None) or getattr(operator, name + "_")
    calls = list(itertools.product(VALUES, repeat=2 if name in BINARY else 1))
    text = ""
    for number, operands in enumerate(calls):
        constants = " ".join(f"%{n} = core::constant[value={spell(v)}]" for n, v in enumerate(operands))
        inputs = ", ".join(f"%{n}" for n in range(len(operands)))
        text += f"function @f{number}() {{ {constants} %r = py::{name}({inputs}) core::return(%r) }}\n"

    results = opt(text, "--constants").split("function")[1:]
    folded = [(call, result) for call, result in zip(calls, results, strict=True) if "py::" not in result]
    assert folded
    for operands, result in folded:
        assert re.findall(r"value=(.*)\]", result)[-1] == spell(function(*operands)) or (
            float(re.findall(r"value=(.*)\]", result)[-1].split("(")[0]).hex() == function(*operands).hex()
        ), operands
