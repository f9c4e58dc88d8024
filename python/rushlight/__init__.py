"""Compiles PyTorch code into one file that runs from C++."""

from . import _torch_version  # noqa: F401

# isort: split
from ._compiled import explain, graph_of
from ._core import ArchiveError, Block, CompileError, Graph, Node, Value, __version__
from ._files import freeze, load, save
from ._loaded import LoadedModule
from ._markers import Attribute, export, interface
from ._script import script

__all__ = [
    "ArchiveError",
    "Attribute",
    "Block",
    "CompileError",
    "Graph",
    "LoadedModule",
    "Node",
    "Value",
    "__version__",
    "explain",
    "export",
    "freeze",
    "graph_of",
    "interface",
    "load",
    "save",
    "script",
]
