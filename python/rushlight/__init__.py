"""Compiles PyTorch code into one file that runs from C++."""

from . import _torch_version  # noqa: F401

# isort: split
from ._compiled import explain, graph_of
from ._core import ArchiveError, Block, CompileError, Graph, Node, Value, __version__
from ._files import freeze, load, save
from ._loaded import LoadedModule
from ._script import script

__all__ = [
    "ArchiveError",
    "Block",
    "CompileError",
    "Graph",
    "LoadedModule",
    "Node",
    "Value",
    "__version__",
    "explain",
    "freeze",
    "graph_of",
    "load",
    "save",
    "script",
]
