"""`rushlight quantize`."""

import json

import numpy as np
import pytest
import torch

import rushlight
from command_line import call
from quantizing.layers import Residual, error_of

X = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    np.save("x.npy", X.numpy())
    module = Residual().eval()
    rushlight.script(module, (X,)).save("net.rush", {"labels.txt": "cat"})
    return module


@torch.no_grad()
def test_it_writes_a_file_and_lists_the_layers(model):
    status, out, err = call("quantize", "net.rush", "small.rush", "--precision", "int4", "--keep", "head")
    assert (status, err) == (0, "")
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line}
    assert rows["blocks.0.first"][:2] == ["32x32x3x3", "int4/32"] and rows["head"][-1] == "keep"
    assert float(rows["small.rush:"][2]) < 0.6
    extra_files = {}
    assert 0 < error_of(rushlight.load("small.rush", extra_files=extra_files)(X), model(X)) < 0.2
    assert extra_files == {"labels.txt": b"cat"}


def test_calibration_and_json(tmp_path):
    options = ["--precision", "int8", "--calibration", "x.npy", "--calibration", "x.npy", "--json"]
    report = json.loads(call("quantize", "net.rush", "small.rush", *options).out)
    assert report["new_bytes"] == (tmp_path / "small.rush").stat().st_size
    assert [one["name"] for one in report["layers"] if one["activation_error"] is None] == ["head"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("net.rush small.rush", 2, "--precision"),
        ("net.rush small.rush --precision int3", 2, "invalid choice"),
        ("none.rush small.rush --precision int8", 1, "none.rush"),
        ("x.npy small.rush --precision int8", 1, "x.npy"),
        ("net.rush net.rush --precision int8", 1, "net.rush"),
        ("net.rush none/small.rush --precision int8", 1, "none/small.rush"),
        ("net.rush small.rush --precision int8 --keep tail", 1, "cannot keep 'tail'"),
        ("net.rush small.rush --precision int8 --calibration none.npy", 1, "none.npy"),
        ("net.rush small.rush --precision int8 --calibration x.npy x.npy", 1, "argument"),
        ("net.rush small.rush --precision int8 --calibration 3", 1, "calibration input 1"),
    ],
)
def test_mistakes_write_nothing(words, status, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = call("quantize", *words.split())
    assert (result.status, result.out) == (status, "") and message in result.err
    assert "Traceback" not in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_in_training_mode(model):
    rushlight.script(model.train(), (X,)).save("net.rush")
    result = call("quantize", "net.rush", "small.rush", "--precision", "int8")
    assert result.status == 1 and "call eval()" in result.err
