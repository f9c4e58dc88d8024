"""write a file whose weights have 16, 8 or 4 bits, and list each layer's error"""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._common.progress import progress
from .._files import save
from .._files.loaded import LoadedModule
from .._files.quantizing import quantization_report, quantize
from .arguments import read_arguments
from .files import load_model, require_another_file
from .terminal import CommandError, show


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the .rush file to read")
    parser.add_argument("new", metavar="NEW", help="the file to write; it is replaced whole or not at all")
    parser.add_argument("--precision", required=True, choices=["bfloat16", "float16", "int8", "int4"])
    parser.add_argument(
        "--keep",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="submodules or layers that stay as they are",
    )
    parser.add_argument(
        "--calibration",
        action="append",
        nargs="+",
        metavar="ARG",
        help="the arguments of one call of forward, as .npy files or JSON; repeat it for more calls",
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def _calls(model: LoadedModule, calls: list[list[str]]) -> Iterator[tuple[Any, ...]]:
    parameters = _core.signatures(model._compilation().program)["forward"]
    for words in calls:
        yield tuple(read_arguments(words, parameters, "cpu"))


def run(options: argparse.Namespace) -> None:
    require_another_file(options.old, options.new)
    model = load_model(options.old, "cpu", mmap=False)
    calibration = options.calibration and _calls(model, options.calibration)
    if model.training:
        raise CommandError(
            f"{options.old} was saved in training mode; call eval() on the module, and save it again"
        )
    try:
        quantized = quantize(model, options.precision, calibration=calibration, keep=options.keep)
    except ValueError as error:
        if hasattr(error, "__notes__"):
            raise
        raise CommandError(str(error)) from None
    old_bytes = os.path.getsize(options.old)
    with progress(f"writing {options.new}"):
        save(quantized, options.new)
    report, new_bytes = quantization_report(quantized), os.path.getsize(options.new)
    if options.json:
        layers = [dataclasses.asdict(layer) for layer in report]
        print(json.dumps({"layers": layers, "old_bytes": old_bytes, "new_bytes": new_bytes}, indent=2))
        return
    for line in str(report).split("\n"):
        show(line)
    show()
    show(f"{options.new}: {new_bytes:,} bytes, {new_bytes / old_bytes:.3f} of {options.old}")
