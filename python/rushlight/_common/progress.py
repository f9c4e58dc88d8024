"""Notes on stderr, for work that takes a while."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import threading
import time
from collections.abc import Iterator

from .text import printable

#: Seconds until the first report of progress, and between the later ones.
FIRST_REPORT, NEXT_REPORT = 1.0, 5.0


@dataclasses.dataclass
class Activity:
    #: What the next report says.
    text: str


def note(line: str) -> None:
    print(f"rushlight: {printable(line)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(text: str) -> Iterator[Activity]:
    """Says now and then what is going on. Work that is quick says nothing."""
    activity, finished, start = Activity(text), threading.Event(), time.monotonic()

    def report() -> None:
        delay = FIRST_REPORT
        while not finished.wait(delay):
            note(f"{activity.text}... {time.monotonic() - start:.0f} s")
            delay = NEXT_REPORT

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield activity
    finally:
        finished.set()
        reporter.join()
