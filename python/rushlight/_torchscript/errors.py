"""The two ways in which a conversion fails."""

from __future__ import annotations

from collections.abc import Iterable

from .._common import text
from .._core import ArchiveError

_LONGEST_LINE = 300
_MOST_LISTED = 100


class UnconvertibleError(Exception):
    """One part of an archive has no counterpart. These are collected, so that one error names them all."""


def printable(line: str) -> str:
    """Text from a file, cut to one line of a message."""
    return text.printable(line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "...")


def damaged(problem: str) -> ArchiveError:
    return ArchiveError(f"the TorchScript archive is damaged: {printable(problem)}")


def past_limit(problem: str) -> ArchiveError:
    return ArchiveError(f"the TorchScript archive is past a limit: {printable(problem)}")


def listing(heading: str, problems: Iterable[str]) -> str:
    lines = [printable(problem) for problem in dict.fromkeys(problems)]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more"]
    return "\n  - ".join([heading, *lines])
