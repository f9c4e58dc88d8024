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


LIMITS = """
## Limits

The JIT leaves a call to libtorch at sizes where that is faster. A [standalone library](standalone.md) takes
any size.

- **Sorting.** `sort`, `topk`, `kthvalue`, `median` and `mode` give equal keys in the order of eager on Linux,
  even where torch promises none.
- **`solve`, `inv`, `det`, `lu` and `cholesky`.** The JIT takes sides of up to 32, and hands eager a matrix
  that is singular to within rounding. A library gives an error at a pivot of exactly 0.
- **`svdvals`, `eigvalsh`, `pinv` and `matrix_rank`** go by Jacobi's method, which suits small matrices. The
  JIT takes sides of up to 4. They have no derivative.
- **`svd`, `eigh`, `qr` and `lstsq`** are only for a library, and only `qr` has a derivative. `lstsq` gives
  only its `solution`. `svd` and `eigh` give only values, since their vectors' signs would not be eager's.
- **FFTs and `stft`.** The JIT takes up to 65,536 elements in all. A length with a prime factor above 19 is
  slower. So is one that a library is given as a name, which must be a number for a derivative.
- **Complex tensors** have arithmetic, `abs`, `angle`, `exp`, `log`, `sqrt`, `sin`, `cos`, matrix products,
  `einsum`, sums, views, joins and indexing. The JIT takes those that are made and used inside one region. A
  library may also keep them as weights and state. Its arguments and results are real: use `view_as_complex`
  and `view_as_real`.
- **Gathers and scatters** have derivatives of any order, in both modes. A `prod` into rows has them where at
  most one factor of each product is 0.
- **`segment_reduce`** takes a vector of `lengths` or `offsets` that covers the first dimension. Only `sum`
  and `mean` have derivatives.
- **`unsqueeze_`, `squeeze_`, `transpose_` and `t_`** are only for a library, outside loops and branches.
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
    lists = "".join(
        f"\n## {heading}\n\n{textwrap.fill(', '.join(entries), 110)}\n"
        for heading, entries in sections.items()
    )
    return INTRODUCTION + lists + LIMITS


if __name__ == "__main__":
    PAGE.write_text(page())
