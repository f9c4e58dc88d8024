"""Times each block of a streaming amplifier, as a standalone library and under ONNX Runtime, on one thread.

ONNX Runtime has its inputs, outputs and state bound beforehand, and the library is called through ctypes,
so each pays for one call from Python. The last rows show the least that such a call costs, and the library
from its own C host.
"""

import argparse
import copy
import ctypes
import gc
import itertools
import json
import re
import runpy
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

import rushlight

AMPLIFIER = runpy.run_path(str(Path(__file__).parents[1] / "examples/puredata/amplifier.py"))["Amplifier"]
ROUNDS = 20
Calls = Sequence[Callable[[], object]]


class Stateless(nn.Module):
    """ONNX has no state, so each layer's past goes in and comes out."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, samples: Tensor, *pasts: Tensor) -> tuple[Tensor, ...]:
        x, kept = self.model.lift(samples[None, None]), []
        for layer, past in zip(self.model.layers, pasts, strict=True):
            joined = torch.cat([past, x], 2)
            kept.append(joined[:, :, -layer.span :])
            a, b = layer.gate(joined).chunk(2, 1)
            x = x + layer.mix(a.tanh() * b.sigmoid())
        return self.model.head(x)[0, 0], *kept


def under_onnx_runtime(model: Any, samples: Tensor, folder: Path) -> tuple[Calls, Callable[[], Any]]:
    """Gives the calls that take turns, and a way to the last result."""
    pasts = [layer.past for layer in model.layers]
    torch.onnx.export(Stateless(model).eval(), (samples, *pasts), folder / "model.onnx", verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])

    def value_of(tensor: Tensor) -> Any:
        return onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy().copy())

    given, played = value_of(samples), value_of(samples)
    sides, calls = [[value_of(past) for past in pasts] for _ in range(2)], []
    for before, after in (sides, sides[::-1]):
        binding = session.io_binding()
        for port, value in zip(session.get_inputs(), [given, *before], strict=True):
            binding.bind_ortvalue_input(port.name, value)
        for port, value in zip(session.get_outputs(), [played, *after], strict=True):
            binding.bind_ortvalue_output(port.name, value)
        calls.append(partial(session.run_with_iobinding, binding))
    # The bindings do not keep the arrays alive.
    return calls, lambda: (played.numpy(), given, sides)[0]


def as_library(model: Any, samples: Tensor, folder: Path) -> tuple[Calls, Callable[[], Any]]:
    compiled = rushlight.script(copy.deepcopy(model), (samples, 1.0))
    rushlight.build(compiled, folder, [f"float32[{len(samples)}]", "float"], name="net")
    whole = ["-Wl,--whole-archive", "libnet.a", "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", *whole, "-lm", "-o", "net.so"], cwd=folder, check=True)
    sizes = json.loads((folder / "net.json").read_text(encoding="utf-8"))
    context, state, workspace = (
        torch.zeros(sizes[f"{part}_bytes"] // 8, dtype=torch.int64)
        for part in ("context", "state", "workspace")
    )
    context[:3] = torch.tensor([state.data_ptr(), workspace.data_ptr(), sizes["workspace_bytes"]])
    results = (ctypes.c_int64 * 3)()
    addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (context, samples)]
    call = partial(ctypes.CDLL(str(folder / "net.so")).net_forward, *addresses, ctypes.c_double(1), results)
    floats = ctypes.c_float * len(samples)
    return [call], lambda: (np.array(floats.from_address(results[0])), context, state, workspace)[0]


def microseconds(calls: Calls, count: int) -> list[float]:
    times = []
    for call in itertools.islice(itertools.cycle(calls), count):
        start = time.perf_counter_ns()
        call()
        times.append((time.perf_counter_ns() - start) / 1000)
    return times


def from_c(samples: Tensor, count: int, folder: Path) -> list[float]:
    np.save(folder / "x.npy", samples.numpy())
    subprocess.run(
        ["cc", "-O2", "net_run.c", "libnet.a", "-lm", "-pthread", "-o", "host"], cwd=folder, check=True
    )
    command = ["./host", "x.npy", "1", "-o", "out", "--repeat", str(count), "--time"]
    printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    return [float(number) for number in re.findall(r"(\S+) us", printed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--block", type=int, default=64, help="samples in each call")
    parser.add_argument("--calls", type=int, default=200_000)
    options = parser.parse_args()
    model, samples = AMPLIFIER().eval(), torch.randn(options.block) / 4
    with torch.no_grad(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, our_result = as_library(model, samples, folder)
        theirs, their_result = under_onnx_runtime(model, samples, folder)
        jobs = {"rushlight build": ours, f"ONNX Runtime {onnxruntime.__version__}": theirs}
        for calls in jobs.values():
            microseconds(calls, 1000)
        np.testing.assert_allclose(our_result(), their_result(), rtol=1e-4, atol=1e-5)
        jobs["an empty call from Python"] = [ctypes.CDLL(None).__errno_location]

        # They take turns, so that a noisy spell falls on them all.
        gc.disable()
        # It is even, so that each round begins with the first binding.
        count = max(options.calls // ROUNDS // 2, 1) * 2
        rounds = [[microseconds(calls, count) for calls in jobs.values()] for _ in range(ROUNDS)]
        rows = {
            name: np.percentile([one[i] for one in rounds], [50, 99.9]).tolist()
            for i, name in enumerate(jobs)
        }
        rows["rushlight build, from C"] = from_c(samples, options.calls, folder)
    print(f"{f'{options.block} samples, in us':28}{'median':>9}{'99.9th percentile':>19}")
    for row, (median, tail) in rows.items():
        print(f"{row:28}{median:9.1f}{tail:19.1f}")


if __name__ == "__main__":
    main()
