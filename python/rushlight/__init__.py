"""Compiles PyTorch code into one file that runs from C++."""

from . import _torch_version  # noqa: F401

# isort: split
from ._check_placement import check_placement
from ._compiled import explain, graph_of
from ._core import ArchiveError, Block, CompileError, Graph, Node, PlacementError, Value, __version__
from ._exports import to_fx, to_onnx
from ._files import freeze, load, save
from ._laplacian import laplacian
from ._loaded import LoadedModule
from ._markers import Attribute, export, interface
from ._moving import colocate, place_like
from ._opaque import opaque, override
from ._placement import device_of, dtype_of
from ._script import script
from ._trace import trace

__all__ = [
    "ArchiveError",
    "Attribute",
    "Block",
    "CompileError",
    "Graph",
    "LoadedModule",
    "Node",
    "PlacementError",
    "Value",
    "__version__",
    "check_placement",
    "colocate",
    "device_of",
    "dtype_of",
    "explain",
    "export",
    "freeze",
    "graph_of",
    "interface",
    "laplacian",
    "load",
    "place_like",
    "opaque",
    "override",
    "save",
    "script",
    "to_fx",
    "to_onnx",
    "trace",
]
