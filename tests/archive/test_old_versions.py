"""The files that releases saved open in this one, and do what their programs do in eager."""

import io
import json
from pathlib import Path

import pytest
import torch

import rushlight
from archive.version_1.originals import ORIGINALS
from archive.version_2 import originals as version_2
from files import metadata
from machine_code import assert_same, assert_wholly_native

KEPT = Path(__file__).with_name("version_1")


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("original", ORIGINALS, ids=lambda original: original.__name__)
@torch.no_grad()
def test_version_1(original, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    path = KEPT / f"{original.__name__}.rush"
    assert metadata(path.read_bytes())["rushlight.version"] == "1"
    saved_again, extra_files = io.BytesIO(), {}
    rushlight.load(path, extra_files=extra_files).save(saved_again)
    assert extra_files == {"name": original.__name__.encode()}
    for loaded in (rushlight.load(path), rushlight.load(io.BytesIO(saved_again.getvalue()))):
        program, calls = original()
        for arguments in calls:
            assert_same(loaded(*arguments), program(*arguments), rtol=1e-4, atol=1e-5)


def test_version_1_keeps_its_state_and_assumptions():
    stream = rushlight.load(KEPT / "stream.rush")
    assert stream.tail.weight is stream.head.weight and "window" not in stream.state_dict()
    assert (stream.gain, stream.training, stream.peaks.maxlen) == (0.5, False, 2)
    assert "opaque::LayerNorm" in str(rushlight.load(KEPT / "opaque.rush").inlined_graph)
    with pytest.raises(RuntimeError, match="assumption"):
        rushlight.load(KEPT / "traced.rush")(torch.ones(3))


@torch.no_grad()
def test_packed_convolutions_become_machine_code(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    loaded = rushlight.load(KEPT / "frozen.rush")
    assert b"rushlight::may_relayout" in (KEPT / "frozen.rush").read_bytes()
    _, calls = next(original for original in ORIGINALS if original.__name__ == "frozen")()
    loaded(*calls[0])
    assert_wholly_native(loaded, 1)


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("original", version_2.ORIGINALS, ids=lambda original: original.__name__)
@torch.no_grad()
def test_version_2(original, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    path, extra_files = KEPT.with_name("version_2") / f"{original.__name__}.rush", {}
    assert metadata(path.read_bytes())["rushlight.version"] == "2"
    loaded = rushlight.load(path, extra_files=extra_files)
    program, calls = original()
    for arguments, recorded in zip(calls, json.loads(extra_files["results"]), strict=True):
        got, want = loaded(*arguments), program(*arguments)
        # A sum that differs in its last bit may be rounded to another step.
        assert (got - torch.tensor(recorded)).norm() < 2e-3 * want.norm()
        assert (got - want).norm() < 0.2 * want.norm()
