"""Fails if a module of the Python package stands in a circle of imports, or imports from a higher layer.

Every import counts, also one inside a function or under `TYPE_CHECKING`.
"""

from __future__ import annotations

import ast
import graphlib
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "python" / "rushlight"
#: From the bottom. A module may import from its own layer and from those before it.
LAYERS = (
    "_core",
    "_common",
    "_placement",
    "_graphs",
    "_files",
    "_torch_ao",
    "_torchscript",
    "_frontend",
    "_api",
    "__init__",
    "_cli",
    "__main__",
)


def modules_in(package: Path) -> dict[str, Path]:
    """By their full names. A stub stands for an extension."""
    paths = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".pyi"))
    return {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }


def names_imported(module: str, path: Path, modules: Collection[str]) -> Iterator[str]:
    folder = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(source, aliases, level):
                start = folder.rsplit(".", level - 1)[0] if level else None
                base = ".".join(filter(None, (start, source)))
                yield from (
                    f"{base}.{one.name}" if f"{base}.{one.name}" in modules else base for one in aliases
                )
            case ast.Call(ast.Attribute(_, "import_module") | ast.Name("import_module"), [name, *_]):
                if isinstance(name, ast.Constant):
                    yield str(name.value)
                else:
                    # A name that is computed is taken to be that of any other module in the folder.
                    yield from (one for one in modules if one.rpartition(".")[0] == folder and one != module)


def imports_of(module: str, path: Path, modules: Collection[str]) -> set[str]:
    """With the packages on the way, whose `__init__` runs too, unless the module is inside them."""
    found = {name for name in names_imported(module, path, modules) if name in modules}
    on_the_way = {package for package in modules for name in found if name.startswith(f"{package}.")}
    return found | {package for package in on_the_way if not f"{module}.".startswith(f"{package}.")}


def layer_of(module: str) -> str:
    _, _, inside = module.partition(".")
    return inside.partition(".")[0] or "__init__"


def problems_in(package: Path, layers: Sequence[str]) -> Iterator[str]:
    modules = modules_in(package)
    if strays := [module for module in modules if layer_of(module) not in layers]:
        yield from (f"{module} is in no layer" for module in strays)
        return
    graph = {module: imports_of(module, path, modules) for module, path in modules.items()}
    for module, imported in graph.items():
        for other in sorted(imported):
            if layers.index(layer_of(other)) > layers.index(layer_of(module)):
                yield f"{module} imports {other}, which is in a higher layer"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        _, circle = error.args
        yield f"a circle of imports: {' -> '.join(reversed(circle))}"


if __name__ == "__main__":
    sys.exit("\n".join(problems_in(PACKAGE, LAYERS)) or None)
