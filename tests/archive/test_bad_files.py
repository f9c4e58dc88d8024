import io
import json
import pickle
import zipfile

import pytest
import safetensors.torch
import torch
from torch import nn

import rushlight
from files import edited
from handwritten import Handwritten

PROGRAM = """slot 0 "weight": Tensor
method forward(x: Tensor) = @f
function @f(%x: Tensor) { %w = core::load[slot=0] %y = aten::linear(%x, %w) core::return(%y) }"""


@pytest.fixture(scope="module")
def good():
    file = io.BytesIO()
    rushlight.save(Handwritten(PROGRAM, nn.Linear(3, 2)), file, {"note": "text"})
    return file.getvalue()


def complaint(content):
    with pytest.raises(rushlight.ArchiveError) as caught:
        rushlight.load(io.BytesIO(content))
    return str(caught.value)


def test_every_truncation_is_called_one(good):
    assert "empty" in complaint(b"")
    for length in range(1, len(good)):
        assert "truncated" in complaint(good[:length]), length
    assert "follow its end" in complaint(good + b"\0")


def test_every_flipped_bit_is_caught(good):
    for bit in range(8 * len(good)):
        content = bytearray(good)
        content[bit // 8] ^= 1 << bit % 8
        assert complaint(content)


def test_a_harmless_edit_loads(good):
    assert rushlight.load(io.BytesIO(edited(good, b"%y", b"%z")))(torch.ones(3)).shape == (2,)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version":"1', 'version":"3', "format version 3"),
        ("aten::linear(%x, %w)", "aten::linear(%x, %q)", "%q is not defined"),
        ("method forward", r"method \"a\\x00b\"", "no module can have its names"),
        ("slot=0", "slot=9", "names slot 9"),
        ("aten::linear(%x, %w)", "vision::nms(%x, %w)", "not registered: vision::nms"),
        ("aten::linear(%x, %w)", "aten::from_file(%x)", "aten::from_file.*file system"),
        ("aten::linear(%x, %w)", "aten::save(%x, %w)", "aten::save.*file system"),
        ("aten::linear(%x, %w)", "image::write_file(%x, %w)", "image::write_file.*file system"),
        ("aten::linear(%x, %w)", "c10d::send(%x, %w)", "c10d::send.*network"),
        ("%y = aten::linear(%x, %w)", "%y: int = aten::linear(%x, %w)", "gives Tensor where int belongs"),
        ("%y = aten::linear(%x, %w)", "%y: Tensor = aten::linear(%x)", r"cannot take \(Tensor\)"),
        ("%y = aten::linear(%x, %w)", "%y: Tensor = py::len(%x)", "gives int where Tensor belongs"),
        ("@f(%x: Tensor)", "@f(%x: int)", "differ in the type"),
        (r"weight\": Tensor", r"weight\": int", "holds Tensor where int belongs"),
        ("Tensor weight, Tensor? bias=None", "int weight", "(?s)differ from this torch.*aten::linear"),
        (r"\"sizes\":[2,3]", r"\"sizes\":[3,3]", "out of the range"),
        (r"\"strides\":[3,1]", r"\"strides\":[9223372036854775807,1]", "out of the range"),
        (r"\"offset\":0", r"\"offset\":-1", "out of the range"),
        (r"\"storage\":0", r"\"storage\":7", "out of range"),
        (r"\"float32\"", r"\"float33\"", "damaged"),
        (r"\"children\":[]", r"\"children\":[[\"a\",5]]", "out of range"),
        (r"\"assumptions\":[]", r"\"assumptions\":" + "[" * 99 + "]" * 99, "too deep"),
        ('"data_offsets":[0,', '"data_offsets":[1,', "offsets"),
    ],
)
def test_content_is_checked_behind_a_valid_checksum(good, old, new, message):
    with pytest.raises(rushlight.ArchiveError, match=message):
        rushlight.load(io.BytesIO(edited(good, old.encode(), new.encode())))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_file_from_a_gpu_asks_for_map_location(good):
    content = edited(good, rb"\"cpu\"", rb"\"cuda:0\"")
    assert "map_location" in complaint(content)
    assert rushlight.load(io.BytesIO(content), map_location="cpu").weight.is_cpu


def written_by(save, value):
    file = io.BytesIO()
    save(value, file)
    return file.getvalue()


def test_foreign_files_are_called_what_they_are():
    weights = nn.Linear(2, 2).state_dict()
    assert "Git LFS" in complaint(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    assert "HTML" in complaint(b"\n<!DOCTYPE html><html>Not found</html>")
    assert "state_dict" in complaint(written_by(torch.save, weights))
    assert "plain safetensors" in complaint(safetensors.torch.save(weights))
    assert "pickle" in complaint(pickle.dumps(weights))
    assert "not a rushlight file" in complaint(json.dumps({"error": "not found"}).encode())
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name in ("data.pkl", "code/__torch__.py", "constants.pkl", "version"):
            members.writestr(f"model/{name}", "")
    assert "TorchScript" in complaint(archive.getvalue()) and "rushlight.convert" in complaint(
        archive.getvalue()
    )


def test_an_operator_that_touches_files_is_not_saved():
    with pytest.raises(rushlight.ArchiveError, match="aten::from_file"):
        rushlight.save(Handwritten(PROGRAM.replace("linear", "from_file"), nn.Linear(3, 2)), io.BytesIO())
