"""Compiles PyTorch code into one file that runs from C++."""

from ._common import torch_version as _torch_version  # noqa: F401

# isort: split
from ._api.check_placement import check_placement
from ._api.exports import to_fx, to_onnx
from ._api.inspecting import explain, graph_of
from ._api.lammps import to_lammps
from ._api.laplacian import laplacian
from ._api.old_pickles import restore_module_names as _restore_module_names
from ._api.opaque import opaque, override
from ._api.script import ScriptFunction, script
from ._api.script_module import ScriptModule
from ._api.torch_jit import replace_torch_jit
from ._api.trace import trace, trace_module
from ._common.installation import cmake_prefix_path
from ._core import ArchiveError, Block, CompileError, Graph, Node, PlacementError, Value, __version__
from ._files import LoadedModule, build, freeze, load, optimize_for_inference, save
from ._files.quantizing import quantization_report, quantize
from ._frontend.attributes import Attribute
from ._frontend.markers import export, ignore, interface, unused
from ._frontend.old_names import (
    Final,
    Future,
    annotate,
    fork,
    is_scripting,
    is_tracing,
    isinstance,
    optimized_execution,
    script_if_tracing,
    wait,
)
from ._frontend.old_names import unwrap_optional as _unwrap_optional
from ._placement import colocate, device_of, dtype_of, place_like
from ._torchscript import convert

_restore_module_names()

# More of torch.jit's names, for things that have another name here or need nothing done.
script_method = export
_fork, _wait = fork, wait
_overload = _overload_method = _script_if_tracing = script_if_tracing

__all__ = [
    "ArchiveError",
    "Attribute",
    "Block",
    "CompileError",
    "Final",
    "Future",
    "Graph",
    "LoadedModule",
    "Node",
    "PlacementError",
    "ScriptFunction",
    "ScriptModule",
    "Value",
    "__version__",
    "_unwrap_optional",
    "annotate",
    "build",
    "check_placement",
    "cmake_prefix_path",
    "colocate",
    "convert",
    "device_of",
    "dtype_of",
    "explain",
    "export",
    "fork",
    "freeze",
    "graph_of",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "laplacian",
    "load",
    "opaque",
    "optimize_for_inference",
    "optimized_execution",
    "override",
    "place_like",
    "quantization_report",
    "quantize",
    "replace_torch_jit",
    "save",
    "script",
    "script_if_tracing",
    "script_method",
    "to_fx",
    "to_lammps",
    "to_onnx",
    "trace",
    "trace_module",
    "unused",
    "wait",
]
