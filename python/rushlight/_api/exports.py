"""`to_fx` and `to_onnx`, which import their libraries only when they are called."""

from __future__ import annotations

import importlib.util
import os
from typing import IO, TYPE_CHECKING, Any

from .._common.calls import example_call
from .._files.compiled import Compiled, compilation_of
from .._files.loaded import as_loaded
from .._graphs.context import graph_for
from .._graphs.examples import summarize
from .script import script

if TYPE_CHECKING:
    import onnx
    from torch import fx


def to_fx(compiled: object) -> fx.GraphModule:
    """`forward` as a `torch.fx.GraphModule`, in which each opaque node is one `call_module`.

    It shares the model's tensors, and takes its mode and other settings as they are now. What FX cannot
    express is a CompileError that names the line.
    """
    from .._graphs import fx

    return fx.to_fx(compilation_of(compiled, "to_fx"), as_loaded)


def to_onnx(
    compiled: object,
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    example_inputs: Any = None,
    *,
    example_kwargs: dict[str, Any] | None = None,
    opset_version: int | None = None,
) -> onnx.ModelProto:
    """`forward` as an ONNX model with dynamic sizes, which is also written to `f`, if that is given.

    Each opaque node is one node, backed by an ONNX function. The inputs have the dtypes and ranks of the
    example, which is the one that the model was compiled for unless another is given. What ONNX cannot
    express is a CompileError that names the line.
    """
    if importlib.util.find_spec("onnxscript") is None:
        raise ImportError("rushlight.to_onnx needs the ONNX libraries: pip install 'rushlight[onnx]'")
    from .._graphs import onnx

    call = example_call(example_inputs, example_kwargs)
    if call is not None and isinstance(compiled, Compiled):
        script(compiled, call.args, example_kwargs=call.kwargs)
    compilation = compilation_of(compiled, "to_onnx")
    if call is not None:
        names = [value.name() for value in graph_for(compilation, inlined=False).inputs()]
        compilation.example = summarize(names, call)
    return onnx.to_onnx(compilation, f, opset_version)
