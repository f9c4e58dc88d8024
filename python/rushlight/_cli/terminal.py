"""What the commands write. Every line passes through here, and is escaped."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence

from .._common.text import printable

#: Seconds until the first report of progress, and between the later ones.
FIRST_REPORT, NEXT_REPORT = 1.0, 5.0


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


def note(line: str) -> None:
    print(f"rushlight: {printable(line)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(activity: str) -> Iterator[None]:
    """Says now and then what is going on. Work that is quick says nothing."""
    finished, start = threading.Event(), time.monotonic()

    def report() -> None:
        delay = FIRST_REPORT
        while not finished.wait(delay):
            note(f"{activity}... {time.monotonic() - start:.0f} s")
            delay = NEXT_REPORT

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
