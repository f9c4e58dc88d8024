"""What the commands write to stdout. Every line passes through here, and is escaped."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from .._common.text import printable


class CommandError(Exception):
    """Its message says all that the user needs."""


def show(line: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def show_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
