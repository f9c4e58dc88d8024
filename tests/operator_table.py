"""The rows of src/operators, as the build has them."""

import re
from types import SimpleNamespace

import torch

from rushlight import _core


def _rows(described):
    return [
        SimpleNamespace(**{**row, "names": row["names"].split(), "traits": set(row["traits"].split())})
        for row in described
    ]


#: ATen's. tests/quantizing has the others.
ROWS = [row for row in _rows(_core.operator_rows()) if "::" not in row.names[0]]
ATTRIBUTES = _rows(_core.attribute_rows())
ROW_OF = {name: row for row in ROWS for name in row.names}


def spellings(row):
    """One name for each operator of the row. Those of a fused row are aliases."""
    return row.names if row.fusion == "None" else row.names[:1]


def _count_operands(name):
    return max(
        sum(str(argument.type) == "Tensor" and not argument.is_out for argument in schema.arguments)
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    )


def other_pointwise_calls(rows, expressions, operands):
    """A call of each pointwise operator that `expressions` lack, so that a new one is tested with no edit."""
    spelled = set(re.findall(r"\w+", " ".join(expressions)))
    return [
        f"torch.ops.aten.{name}({', '.join(operands[: _count_operands(name)])})"
        for row in rows
        for name in spellings(row)
        if row.family == "Pointwise" and "CallsBack" not in row.traits and name not in spelled
    ]
