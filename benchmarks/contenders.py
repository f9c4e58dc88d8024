"""The ways to run a benchmark's program. Each compiles it, or gives None if it is not for that sort."""

import contextlib
import functools
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import _freeze, _script, _trace  # Newer versions of torch have dropped the public names.

import rushlight
from programs import Benchmark

Program = Callable[..., Any]

# ONNX Runtime would otherwise report on its sessions to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def is_for_inference(case: Benchmark) -> bool:
    return isinstance(case.program, nn.Module) and not case.program.training


def is_one_graph(case: Benchmark) -> bool:
    """Tracers and exporters take a module at the sizes of one call."""
    return is_for_inference(case) and len(case.calls) == 1 and not case.grad


def by_eager(case: Benchmark) -> Any:
    return case.for_peers or case.program


def by_rushlight(case: Benchmark) -> Any:
    compiled = rushlight.script(case.program, case.calls[0])
    return rushlight.freeze(compiled) if is_for_inference(case) else compiled


def in_precision(compiled: Any, precision: str, calibration: list[tuple[Tensor, ...]] | None = None) -> Any:
    if precision == "float32":
        return rushlight.freeze(compiled)
    return rushlight.quantize(compiled, precision, calibration=calibration)


def saved_bytes(compiled: Any) -> int:
    rushlight.save(compiled, file := io.BytesIO())
    return len(file.getbuffer())


def by_torchscript(case: Benchmark) -> Any:
    if is_one_graph(case):
        scripted = _trace.trace(case.program, case.calls[0], check_trace=False)
    else:
        scripted = _script.script(case.for_peers or case.program)
    return _freeze.optimize_for_inference(scripted) if is_for_inference(case) else scripted


def by_inductor(case: Benchmark) -> Any:
    torch.compiler.reset()
    return torch.compile(case.for_peers or case.program, options={"freezing": is_for_inference(case)})


@functools.cache
def as_onnx(program: nn.Module, arguments: tuple[Tensor, ...]) -> bytes:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(program, arguments, Path(folder, "model.onnx"), external_data=False)
        return Path(folder, "model.onnx").read_bytes()


def exported(case: Benchmark) -> bytes | None:
    return as_onnx(case.program, case.calls[0]) if is_one_graph(case) else None


def onnx_session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would go on spinning through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options)


def by_onnx_runtime(case: Benchmark) -> Program | None:
    if (model := exported(case)) is None:
        return None
    session = onnx_session(model)
    name = session.get_inputs()[0].name
    return lambda x: torch.from_numpy(session.run(None, {name: x.numpy()})[0])


def by_openvino(case: Benchmark) -> Program | None:
    import openvino

    if (model := exported(case)) is None:
        return None
    core = openvino.Core()
    # By default it would compute in bfloat16 where it can, and take one thread for each physical core.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    settings |= {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda x: torch.from_numpy(request.infer([x.numpy()], share_inputs=True, share_outputs=True)[0])


COMPILERS: dict[str, Callable[[Benchmark], Program | None]] = {
    "eager": by_eager,
    "TorchScript": by_torchscript,
    "Inductor": by_inductor,
    "ONNX Runtime": by_onnx_runtime,
    "OpenVINO": by_openvino,
    "rushlight": by_rushlight,
}


def run(program: Program, case: Benchmark) -> Any:
    """One pass over the benchmark's calls."""
    with torch.set_grad_enabled(case.grad or case.trains):
        results = [program(*arguments) for arguments in case.calls]
    if not case.trains:
        return results
    assert isinstance(case.program, nn.Module)
    return torch.autograd.grad([result.mean() for result in results], list(case.program.parameters()))
