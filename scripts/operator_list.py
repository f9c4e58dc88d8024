"""Writes docs/operators.md from the table in src/operators, as the installed build has it."""

import textwrap
from pathlib import Path

from rushlight import _core

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
HEADINGS = {
    "Pointwise": "Pointwise",
    "Reduction": "Reductions, norms and pooling",
    "Product": "Matrix products, convolutions, attention and recurrent cells",
    "Algebra": "Linear algebra",
    "Signal": "Fourier transforms, windows and complex tensors",
    "Copy": "Conversions, copies, gathers and scatters",
    "Factory": "Factories",
    "View": "Views",
    "Query": "Questions about a tensor",
}
INTRODUCTION = """\
# Fused operators

<!-- Written by `python scripts/operator_list.py` from the rows in src/operators/rows. Do not edit. -->

These operators become machine code on a CPU, as do Python's operators on tensors and subscripts by numbers,
slices, lists and tensors. Every other operator runs in the interpreter, on libtorch's kernels. So does a
call of one of these in a form or at a size that [machine code does not take](speed.md#what-fuses), and
`rushlight.explain` gives the reason.

Names are ATen's, with aliases in parentheses. Where an operator is marked \\*, its spelling in place, such as
`add_`, is fused too if torch has one.
"""


def entry(row: dict[str, str]) -> str:
    name, *aliases = (f"`{name}`" for name in row["names"].split())
    mark = "\\*" if "FusedInPlace" in row["traits"].split() else ""
    return name + mark + (f" ({', '.join(aliases)})" if aliases else "")


def page() -> str:
    sections: dict[str, list[str]] = {heading: [] for heading in HEADINGS.values()}
    for row in sorted(_core.operator_rows(), key=lambda row: row["names"]):
        if row["fusion"] != "None":
            sections[HEADINGS[row["family"]]].append(entry(row))
    return INTRODUCTION + "".join(
        f"\n## {heading}\n\n{textwrap.fill(', '.join(entries), 110)}\n"
        for heading, entries in sections.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page())
