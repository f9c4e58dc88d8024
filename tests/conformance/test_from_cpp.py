"""Runs every saved case from one C++ program that has no Python in it, and compares it with eager."""

import copy
import json
import os
import struct
import subprocess
import warnings

import pytest
import torch

import rushlight
from conformance.test_cases import CASES
from oracle import assert_same, observe
from programs import build_host


def encode(value):
    if value is None or type(value) in (bool, int, str):
        return value
    shared = {"id": str(id(value))}
    if isinstance(value, float):
        return shared | {"kind": "float", "bits": struct.unpack("q", struct.pack("d", value))[0]}
    if isinstance(value, torch.dtype):
        return shared | {"kind": "dtype", "name": str(value).removeprefix("torch.")}
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        return shared | {
            "kind": "tensor",
            "storage": f"storage {storage._cdata}",
            "bytes": torch.empty(0, dtype=torch.uint8).set_(storage).tolist(),
            "dtype": str(value.dtype).removeprefix("torch."),
            "sizes": value.shape,
            "strides": value.stride(),
            "offset": value.storage_offset(),
        }
    if isinstance(value, dict):
        return shared | {"kind": "dict", "items": [encode(part) for pair in value.items() for part in pair]}
    return shared | {"kind": "tuple" if isinstance(value, tuple) else "list", "items": [*map(encode, value)]}


def decode(value):
    if not isinstance(value, dict):
        return value
    if value["kind"] == "float":
        return struct.unpack("d", struct.pack("q", value["bits"]))[0]
    if value["kind"] == "tensor":
        storage = torch.tensor(value["bytes"], dtype=torch.uint8).untyped_storage()
        return torch.empty(0, dtype=getattr(torch, value["dtype"])).set_(storage).view(value["sizes"])
    items = [decode(item) for item in value["items"]]
    if value["kind"] == "dict":
        return dict(zip(items[::2], items[1::2], strict=True))
    return tuple(items) if value["kind"] == "tuple" else items


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build_host("tests/conformance/host.cpp", tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each case's folder, and what eager does on its calls."""
    cases = {}
    for name in CASES:
        folder = tmp_path_factory.mktemp("case")
        with warnings.catch_warnings(action="ignore"):
            torch.manual_seed(0)
            cases[name] = folder, observe(*CASES[name](), grad=False)
            torch.manual_seed(0)
            program, calls = CASES[name]()
            rushlight.save(rushlight.script(program, copy.deepcopy(calls[0])), folder / "model.rush")
        (folder / "calls.json").write_text(json.dumps([encode(call) for call in calls]))
    return cases


@pytest.fixture(scope="module", params=["off", "always"])
def reports(request, host, saved):
    folders = {name: folder for name, (folder, _) in saved.items()}
    subprocess.run(
        [host, *folders.values()], env=os.environ | {"RUSHLIGHT_NATIVE": request.param}, check=True
    )
    return {name: json.loads((folder / "outcomes.json").read_text()) for name, folder in folders.items()}


def test_the_host_loads_no_python(host):
    libraries = subprocess.check_output(["ldd", host], text=True)
    assert not [line for line in libraries.splitlines() if "python" in line.split()[0]]


@pytest.mark.parametrize("name", CASES)
def test_case_matches_eager(name, reports, saved):
    assert "failure" not in reports[name], reports[name]["failure"]
    for number, (ours, eager) in enumerate(zip(reports[name]["calls"], saved[name][1], strict=True)):
        assert ours.get("raised") == eager.get("raised"), ours.get("message")
        for part in ("result", "arguments"):
            assert_same(decode(ours.get(part)), eager.get(part), f"call {number}, {part}")
