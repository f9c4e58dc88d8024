import copy
import io

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from devices import CPU, DEVICE, HAS_DATA, IS_GPU, LIBRARY, needs_data
from machine_code import kernel_runs, reasons, report
from programs import folder_of, run

OFFSET = torch.tensor([1.0, 2.0, 3.0])


class Positional(nn.Module):
    """Makes new tensors from its input's device and dtype."""

    def __init__(self):
        super().__init__()
        self.mix, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)

    def forward(self, x):
        steps = torch.arange(len(x), device=x.device, dtype=x.dtype)[:, None]
        state = torch.zeros(3, device=next(self.parameters()).device, dtype=rushlight.dtype_of(self.mix))
        for row in self.norm(x + steps):
            state = torch.tanh(self.mix(state) + row * x.new_tensor([1, 2, 3]) / 7)
        return state + torch.tensor(0.1, device=x.device, dtype=x.dtype), torch.ones(2)


def saved(compiled):
    file = io.BytesIO()
    rushlight.save(compiled, file)
    return file.getvalue()


def assert_matches(got, want):
    assert [(one.device, one.dtype, one.shape) for one in got] == [(w.device, w.dtype, w.shape) for w in want]
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("target", [(DEVICE,), (torch.float64,), (DEVICE, torch.float64)])
@torch.no_grad()
def test_a_file_from_a_cpu_float32_example_runs_anywhere(target, frozen, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    eager, x = Positional().eval(), torch.rand(4, 3)
    compiled = rushlight.script(copy.deepcopy(eager), x)
    m = rushlight.load(io.BytesIO(saved(rushlight.freeze(compiled) if frozen else compiled)))
    assert_matches(m(x), eager(x))
    x = torch.rand(6, 3).to(*target)
    assert_matches(m.to(*target)(x), eager.to(*target)(x))


@torch.no_grad()
def test_another_devices_tensor_never_reaches_machine_code(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    monkeypatch.setenv("RUSHLIGHT_GPU", "off")
    function = lambda x, y: (x * 2 + y).relu()  # noqa: E731
    compiled, x = rushlight.script(function), torch.rand(3)
    for args in [(x, x), (x.to(DEVICE), x.to(DEVICE)), (x.to(DEVICE), x.sum()), (x, x)]:
        assert_matches([compiled(*args)], [function(*args)])
    if report(compiled).disabled:
        pytest.skip("this build has no machine code")
    reason = "a tensor is on a GPU" if IS_GPU else "a tensor is not on the CPU"
    assert any(one.startswith(reason) for one in reasons(compiled)) and kernel_runs(compiled) == 2


def test_to_leaves_behind_what_eagers_does_and_map_location_does_not():
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x), self.table * 1, OFFSET * 1

    model = Shifted(3, 3)
    model.table = torch.ones(3)
    content, x = saved(rushlight.script(model, torch.ones(3))), torch.ones(3, device=DEVICE)
    assert_matches(rushlight.load(io.BytesIO(content)).to(DEVICE)(x), model.to(DEVICE)(x))
    assert [one.device for one in rushlight.load(io.BytesIO(content), DEVICE)(x)] == [DEVICE] * 3


@needs_data
def test_a_file_remembers_its_device_and_opens_without_it(tmp_path):
    model, x = Positional().eval(), torch.rand(4, 3)
    want = model(x)
    rushlight.save(rushlight.script(model.to(DEVICE), x.to(DEVICE)), tmp_path / "model.rush")
    assert rushlight.load(tmp_path / "model.rush").device == DEVICE
    assert_matches(rushlight.load(tmp_path / "model.rush", map_location=CPU)(x), want)

    # A process of rushlight-run finds torch's own devices, and no other that it was not given.
    np.save(tmp_path / "x.npy", x.numpy())
    command = ("rushlight-run", "model.rush", "x.npy", "-o", "out")
    refused = run(*command, cwd=tmp_path)
    assert refused.returncode == (1 if LIBRARY else 0), refused.stderr
    if LIBRARY:
        assert all(part in refused.stderr for part in (f"saved on {DEVICE}", "map_location", "--device"))
    for options in (["--device", "cpu"], ["--device", DEVICE, *(["--library", LIBRARY] if LIBRARY else [])]):
        assert run(*command, *options, cwd=tmp_path, check=True).stdout == '["0.npy", "1.npy"]\n'
        torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "out/0.npy")), want[0])


@pytest.fixture
def launch(tmp_path):
    rushlight.save(
        rushlight.script(lambda x: x + torch.ones(2) + OFFSET[0], torch.ones(2)), tmp_path / "f.rush"
    )
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    return lambda *options: run("rushlight-run", "f.rush", "x.npy", "-o", "out", *options, cwd=tmp_path)


def test_a_mismatch_in_a_process_with_no_python(launch):
    result = launch("--device", DEVICE, *(["--library", LIBRARY] if LIBRARY else []))
    assert result.returncode == 1
    assert f"PlacementError: `add` cannot mix tensors on {DEVICE} and cpu" in result.stderr
    assert "argument 'x'" in result.stderr and "which was given no device" in result.stderr


@pytest.mark.skipif(HAS_DATA, reason="once is enough")
def test_rushlight_run_loads_cuda_only_when_asked(launch, monkeypatch):
    assert launch("--device", "nowhere").returncode == 2
    monkeypatch.setenv("LD_DEBUG", "files")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "libtorch_cuda.so" not in launch("--device", "cpu").stderr
    result = launch("--device", "cuda")
    assert result.returncode == 1
    if (folder_of("libc10.so") / "libtorch_cuda.so").exists():
        assert "libtorch_cuda.so" in result.stderr and "cannot be put on cuda" in result.stderr
    elif torch.version.hip is None:
        assert "built without CUDA" in result.stderr
