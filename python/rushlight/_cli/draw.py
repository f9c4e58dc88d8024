"""draw the graph of a file's method"""

from __future__ import annotations

import argparse

from .._common.progress import progress
from .._graphs.context import graph_for
from .files import load_model, require_another_file, require_method
from .terminal import CommandError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="the picture to write: .svg, .png or .pdf, which need Graphviz, or .dot",
    )
    parser.add_argument("--method", default="forward", metavar="NAME", help="(default: forward)")


def run(options: argparse.Namespace) -> None:
    require_another_file(options.file, options.output)
    model = load_model(options.file, "cpu", mmap=True)
    require_method(model, options.method)
    try:
        with progress(f"drawing {options.output}"):
            graph_for(model._compilation(), inlined=True, method=options.method).draw(options.output)
    except (RuntimeError, ValueError) as error:
        raise CommandError(str(error)) from None
