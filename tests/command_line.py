"""Runs the `rushlight` command in this process, which saves importing torch for each call."""

import contextlib
import io
from typing import NamedTuple
from unittest import mock

from rushlight._cli import main
from rushlight._common import progress


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def call(*words):
    """With no reports of progress, which would depend on the machine's load."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
        mock.patch.object(progress, "FIRST_REPORT", 1e6),
    ):
        status = main([str(word) for word in words])
    return Outcome(status, out.getvalue(), err.getvalue())
