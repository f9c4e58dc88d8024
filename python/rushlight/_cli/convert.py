"""turn a TorchScript file into a .rush file, with its extra files"""

from __future__ import annotations

import argparse

from .._common.progress import progress
from .._files import save
from .._torchscript import convert
from .files import require_another_file


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the TorchScript file to read")
    parser.add_argument("new", metavar="NEW", help="the file to write; it is replaced whole or not at all")


def run(options: argparse.Namespace) -> None:
    require_another_file(options.old, options.new)
    with progress(f"converting {options.old}"):
        model = convert(options.old)
    with progress(f"writing {options.new}"):
        save(model, options.new)
