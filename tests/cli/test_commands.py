"""The `rushlight` command."""

import json
import os
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from command_line import call
from foreign_arguments import write_arguments_of_other_kinds
from programs import build_host, run
from rushlight._common import progress
from torchscript.archives import archive_with_helpers

X = torch.linspace(-1, 1, 6).view(2, 3)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 3)
        self.tied = self.mix.weight
        self.register_buffer("shift", torch.zeros(3, dtype=torch.float64))
        self.tables = [torch.ones(2, dtype=torch.int64)]

    def forward(self, x, steps: int = 2, *, mode: str = "tanh"):
        for _ in range(steps):
            x = self.mix(x).tanh() if mode == "tanh" else torch.from_numpy(np.sinc(x.numpy()))
        return x

    @rushlight.export
    def slope(self, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(x.sin().sum(), x)[0]

    @rushlight.export
    def expect(self, parts: dict, number: float, dtype: torch.dtype):
        print("called")
        if parts["pair"][0].sum() != 15 or parts["pair"][1] is not None or number > 0:
            raise ValueError(f"not as expected:\n{number}")
        return parts["pair"][0].to(dtype)


@pytest.fixture(scope="module")
def compiled():
    return rushlight.script(Model().eval(), X)


@pytest.fixture(autouse=True)
def folder(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUSHLIGHT_NATIVE", raising=False)
    compiled.save("model.rush", {"labels.txt": "cat"})
    np.save("x.npy", X.numpy())


def test_inspect_as_json():
    report = json.loads(call("inspect", "model.rush", "--json").out)
    assert report["class"] == "Model" and report["extra_files"] == {"labels.txt": 3}
    forward, slope, _ = report["methods"]
    assert forward["signature"] == 'forward(x: Tensor, steps: bool|int|float = 2, *, mode: str = "tanh")'
    assert slope["parameters"] == [{"name": "x", "type": "Tensor", "default": None, "passing": "either"}]
    assert any("is not reached" in line for line in report["assumptions"])
    assert {tuple(map(str, one.values())) for one in report["weights"]} == {
        ("tied", "parameter", "float32", "[3, 3]"),
        ("mix.weight", "parameter", "float32", "[3, 3]"),
        ("mix.bias", "parameter", "float32", "[3]"),
        ("shift", "buffer", "float64", "[3]"),
        ("tables[0]", "plain", "int64", "[2]"),
    }
    assert report["weight_bytes"] == 9 * 4 + 3 * 4 + 3 * 8 + 2 * 8
    assert report["operators"]["aten::linear"] == 1


def test_inspect_as_text(compiled):
    rushlight.freeze(compiled).save("frozen.rush", {"labels.txt": "cat"})
    lines = [line.split() for line in call("inspect", "frozen.rush").out.splitlines()]
    for line in ["slope(x: Tensor)", "mix.bias float32[3] frozen", "aten::tanh 1", "labels.txt 3 bytes"]:
        assert line.split() in lines


def test_draw():
    for method, operator in [("forward", "aten::tanh"), ("slope", "aten::sin")]:
        assert call("draw", "model.rush", "-o", "graph.svg", "--method", method) == (0, "", "")
        assert operator in ElementTree.parse("graph.svg").getroot().itertext()


def test_bench_times_machine_code():
    result = call("bench", "model.rush", "x.npy", "--seconds", "0.02", "3", "--explain")
    assert "median" in result.out and "kernel: ran" in result.out
    assert "RUSHLIGHT_NATIVE" not in os.environ


@pytest.mark.parametrize("method, grad", [("forward", False), ("slope", True)])
def test_bench_as_json(method, grad):
    report = json.loads(
        call("bench", "model.rush", "x.npy", "--method", method, "--json", "--seconds=.02").out
    )
    assert 0 < report["fastest"] <= report["median"] <= report["slowest"]
    assert report["calls"] >= 3 and report["grad"] is grad


@pytest.mark.parametrize(
    "number, status", [("-1e-3", 0), ("-Infinity", 0), ("1", 1), ("1" * 20, 1), ("one", 1)]
)
def test_bench_takes_arguments_as_rushlight_run_does(number, status):
    np.save("odd.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    words = ["model.rush", '{"pair": ["odd.npy", null]}', number, '"float64"', "--method", "expect"]
    result = call("bench", *words, "--seconds", "0.001")
    assert result.status == run("rushlight-run", *words, "-o", "out").returncode == status
    assert "called" not in result.out


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_convert_carries_extra_files_over():
    layer = nn.Linear(3, 2)
    torch.jit._script.script(layer).save("old.pt", _extra_files={"../labels.txt": "cat"})
    assert call("convert", "old.pt", "new.rush") == (0, "", "")
    files = {}
    torch.testing.assert_close(rushlight.load("new.rush", extra_files=files)(X), layer(X))
    assert files == {"../labels.txt": b"cat"} and not os.path.exists("../labels.txt")
    assert "convert" in call("inspect", "old.pt").err


@pytest.mark.parametrize(
    "line, status, reason",
    [
        ("", 2, "COMMAND"),
        ("polish model.rush", 2, "invalid choice"),
        ("draw model.rush", 2, "-o"),
        ("inspect model.rush x.npy", 2, "unrecognized arguments: x.npy"),
        ("bench model.rush x.npy --fast", 2, "--fast"),
        ("bench model.rush x.npy --seconds -1", 2, "positive"),
        ("inspect absent.rush", 1, "absent.rush: No such file"),
        ("inspect .", 1, "directory"),
        ("inspect cut.rush --json", 1, "cut.rush"),
        ("inspect model.rush --library absent.so", 1, "cannot load the library absent.so"),
        ("convert x.npy kept.svg", 1, "TorchScript"),
        ("convert model.rush model.rush", 1, "being read"),
        ("draw cut.rush -o kept.svg", 1, "cut.rush"),
        ("draw model.rush -o graph", 1, "end it in .svg"),
        ("draw model.rush -o absent/graph.svg", 1, "absent/graph.svg: No such file"),
        ("draw model.rush -o kept.svg --method backward", 1, "forward, slope, expect"),
        ("bench model.rush", 1, "'x'"),
        ("bench model.rush absent.npy", 1, "argument 1 ('x'): cannot read absent.npy"),
        ("bench model.rush objects.npy", 1, "cannot read objects.npy"),
        ("bench model.rush x.npy two", 1, "argument 2 ('steps'): two is neither"),
        ("bench model.rush x.npy --device toaster", 1, "toaster"),
        ("bench model.rush x.npy 1.5", 1, "test_commands.py:"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(line, status, reason, tmp_path):
    (tmp_path / "cut.rush").write_bytes((tmp_path / "model.rush").read_bytes()[:-5])
    (tmp_path / "kept.svg").write_text("as it was")
    np.save("objects.npy", np.array([{}]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = call(*line.split())
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert reason in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_bench_names_a_file_of_another_kind():
    for word, cause in write_arguments_of_other_kinds().items():
        result = call("bench", "model.rush", word)
        assert result.status == 1 and cause in result.err and "quotes" not in result.err, word
    for name in ("X.NPY", "array"):
        shutil.copy("x.npy", name)
        assert call("bench", "model.rush", name, "--mmap", "--seconds", "0.001").status == 0


def test_a_method_that_is_left_out_is_named_by_each_command(tmp_path):
    (tmp_path / "old.pt").write_bytes(archive_with_helpers().getvalue())
    result = call("convert", "old.pt", "new.rush")
    assert result.status == 0 and "rushlight:   get_inner: it returns a module" in result.err
    assert "get_inner" in json.loads(call("inspect", "new.rush", "--json").out)["omitted_methods"]
    assert "it returns a module" in call("inspect", "new.rush").out
    words = ["new.rush", "--method", "get_inner"]
    for message in (call("bench", *words).err, run("rushlight-run", *words, "-o", "out").stderr):
        assert "'get_inner' was left out" in message and "it returns a module" in message


def test_a_program_cannot_choose_the_exit_status():
    def leave():
        raise SystemExit(0)

    rushlight.script(leave).save("leave.rush")
    result = call("bench", "leave.rush")
    assert result.status == 1 and "SystemExit" in result.err


def test_help_and_version():
    assert call("--version") == (0, f"rushlight {rushlight.__version__}\n", "")
    for command in ("inspect", "convert", "draw", "bench", "python"):
        assert command in call("--help").out and "--library" in call(command, "--help").out


def test_long_work_reports_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_REPORT", 0.01)
    with progress.progress("waiting"):
        time.sleep(0.2)
    assert capsys.readouterr() == ("", "rushlight: waiting... 0 s\n")


def test_a_library_brings_its_operators(tmp_path):
    with torch.library._scoped_library("command_line", "FRAGMENT") as declarations:
        declarations.define("twice(Tensor x) -> Tensor")
        rushlight.script(lambda x: torch.ops.command_line.twice(x)).save("custom.rush")
    line = ["bench", "custom.rush", "x.npy", "--seconds", "0.001"]
    without = call(*line)
    assert (without.status, without.err.count("\n")) == (1, 1) and "command_line::twice" in without.err
    library = build_host("tests/cli/operators.cpp", tmp_path, "-shared", "-fPIC")
    assert call(*line, "--library", library).status == 0


def test_as_a_program_whose_output_cannot_be_written():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "rushlight", "inspect", "model.rush"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.endswith("No space left on device\n")
