"""Each NAME.ir holds cases for `rushlight-opt --NAME`: a title, text in, and the functions that come out."""

from pathlib import Path

import pytest

from programs import opt


def cases():
    for path in sorted(Path(__file__).parent.glob("*.ir")):
        for case in path.read_text().split("// CASE ")[1:]:
            title, text = case.split("\n", 1)
            yield pytest.param(path.stem, *text.split("// GIVES\n"), id=f"{path.stem}: {title}")


@pytest.mark.parametrize(("name", "before", "after"), list(cases()))
def test_text_in_and_out(name, before, after):
    result = opt(before, f"--{name}")
    assert result[result.index("function") :].strip() == after.strip()


def test_a_large_graph_settles():
    lines = ["method f(x) = @f", "function @f(%v0) {", "%no = core::constant[value=False]"]
    for n in range(20_000):
        lines.append(f'%v{n + 1} = core::call[callee="layer"](%v{n}, %no)')
    lines.append("""core::return(%v20000) }
        function @layer(%x, %training: bool) {
          core::if(%training) ^a { %d = aten::dropout(%x) core::return(%d) } { core::exit ^a }
          %y = aten::tanh(%x)
          core::return(%y)
        }""")
    result = opt("\n".join(lines), "--optimize")
    assert result.count("aten::tanh") == 20_000
    assert result.count("core::") == 1
