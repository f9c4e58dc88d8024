"""make a C library of a file, which needs no libtorch"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from .._common.progress import progress
from .._files import build
from .files import load_model, require_method
from .terminal import CommandError


class _Listed(argparse.Action):
    """Keeps the order of --method and --input, which says whose each input is."""

    def __call__(
        self, parser: object, options: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        options.signature = [*options.signature, (self.dest, value)]


def declare(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(signature=[])
    parser.add_argument("file", metavar="FILE", help="the .rush file")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="where the library's files go"
    )
    parser.add_argument(
        "--input",
        action=_Listed,
        metavar="FORM",
        help="one for each argument: int, float, bool, a dtype with sizes, as 'float32[n<=512,48]', "
        "or a callable, as '(int) -> bool'",
    )
    parser.add_argument(
        "--method",
        action=_Listed,
        metavar="NAME",
        help="forward by default; to build several over one state, put each before its inputs",
    )
    parser.add_argument(
        "--target",
        help="x86_64-linux, aarch64-linux, wasm32, x86_64-windows or aarch64-macos; by default this machine",
    )
    parser.add_argument("--name", help="begins each file and symbol; by default the file's stem")
    parser.add_argument(
        "--weights",
        choices=["inside", "outside"],
        default="inside",
        help="outside puts them in a file of their own",
    )
    parser.add_argument(
        "--capacity", type=int, metavar="N", help="bounds what grows by an amount that the inputs do not"
    )


def _methods(signature: list[tuple[str, str]]) -> dict[str, list[str]]:
    names = [value for kind, value in signature if kind == "method"]
    if len(names) < 2:
        return {names[0] if names else "forward": [value for kind, value in signature if kind == "input"]}
    if signature[0][0] == "input" or len(set(names)) < len(names):
        raise CommandError("to build several methods, name each once, before its inputs")
    methods: dict[str, list[str]] = {}
    inputs: list[str] = []
    for kind, value in signature:
        if kind == "method":
            inputs = methods[value] = []
        else:
            inputs.append(value)
    return methods


def run(options: argparse.Namespace) -> None:
    methods = _methods(options.signature)
    model = load_model(options.file, "cpu", mmap=False)
    for method in methods:
        require_method(model, method)
    name = Path(options.file).stem if options.name is None else options.name
    try:
        with progress(f"building {name}"):
            build(
                model,
                options.output,
                methods,
                target=options.target,
                name=name,
                weights=options.weights,
                capacity=options.capacity,
            )
    except ValueError as error:
        raise CommandError(str(error)) from None
