"""list a file's methods, assumptions, weights and operators"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import Any

import torch

from .. import _core
from .._files.loaded import LoadedModule
from .._frontend.signature import Passing
from .._graphs.operations import parts_of
from .files import load_model
from .terminal import show, show_table


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> None:
    report = _report(load_model(options.file, "cpu", mmap=True))
    if options.json:
        print(json.dumps(report, indent=2))
        return
    show(f"{options.file}: {report['class']}")
    _show_section("Methods", [[method["signature"]] for method in report["methods"]])
    if report["omitted_methods"]:
        _show_section("Methods left out", [list(pair) for pair in report["omitted_methods"].items()])
    _show_section("Assumptions", [[line] for line in report["assumptions"]])
    weights = [[one["name"], f"{one['dtype']}{one['shape']}", one["role"]] for one in report["weights"]]
    _show_section("Weights", weights)
    if weights:
        show(f"  {report['weight_bytes']:,} bytes in all")
    _show_section("Operators", [[name, str(count)] for name, count in report["operators"].items()])
    _show_section("Extra files", [[name, f"{size:,} bytes"] for name, size in report["extra_files"].items()])


def _show_section(title: str, rows: list[list[str]]) -> None:
    show()
    show(f"{title}:" if rows else f"{title}: none")
    show_table(rows, indent="  ")


def _report(model: LoadedModule) -> dict[str, Any]:
    compilation = model._compilation()
    program = compilation.program
    explained = _core.explain_assumptions(program, compilation.assumptions)
    weights = list(_weights(model))
    storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for _, _, tensor in weights}
    return {
        "class": model._get_name(),
        "methods": [_method(name, parameters) for name, parameters in _core.signatures(program).items()],
        "omitted_methods": model._rushlight_code.omitted_methods,
        "assumptions": [line.strip() for line in explained.split("\n")[1:] if line],
        "weights": [
            {
                "name": name,
                "role": role,
                "dtype": str(tensor.dtype).removeprefix("torch."),
                "shape": list(tensor.shape),
            }
            for name, role, tensor in weights
        ],
        "weight_bytes": sum(storage.nbytes() for storage in storages.values()),
        "operators": _core.count_operators(program),
        "extra_files": {name: len(content) for name, content in model._rushlight_code.extra_files.items()},
    }


def _method(name: str, parameters: list[tuple[str, int, str, str | None]]) -> dict[str, Any]:
    words: dict[int, list[str]] = {passing: [] for passing in Passing}
    for parameter, passing, kinds, default in parameters:
        words[passing].append(f"{parameter}: {kinds}" + ("" if default is None else f" = {default}"))
    positional, either, keyword = words.values()
    spelled = [*positional, *["/"] * bool(positional), *either, *["*"] * bool(keyword), *keyword]
    return {
        "name": name,
        "signature": f"{name}({', '.join(spelled)})",
        "parameters": [
            {"name": parameter, "type": kinds, "default": default, "passing": Passing(passing).name.lower()}
            for parameter, passing, kinds, default in parameters
        ],
    }


def _weights(model: LoadedModule) -> Iterator[tuple[str, str, torch.Tensor]]:
    """The name and the role of every tensor in the state, and the tensor."""
    attributes = [
        (f"{path}.{name}".removeprefix("."), value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if not name.startswith("_rushlight") and name not in ("_parameters", "_buffers", "_modules")
    ]
    roles: dict[str, list[tuple[str, Any]]] = {
        "parameter": list(model.named_parameters(remove_duplicate=False)),
        "buffer": list(model.named_buffers(remove_duplicate=False)),
        "frozen": model._unnamed_slots(frozen=True),
        "plain": [*attributes, *model._unnamed_slots(frozen=False)],
    }
    for role, values in roles.items():
        for name, value in values:
            tensors = [part for part in parts_of(value) if isinstance(part, torch.Tensor)]
            for index, tensor in enumerate(tensors):
                yield (name if tensor is value else f"{name}[{index}]"), role, tensor
