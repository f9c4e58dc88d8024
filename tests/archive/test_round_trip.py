import collections
import io
import os

import pytest
import safetensors.torch
import torch
from torch import nn

import rushlight
from handwritten import holding


def to_bytes(compiled, **options):
    file = io.BytesIO()
    rushlight.save(compiled, file, **options)
    return file.getvalue()


def reload(compiled, **options):
    return rushlight.load(io.BytesIO(to_bytes(compiled)), **options)


@pytest.mark.parametrize(
    "value",
    [
        *[None, True, -(2**63), -0.0, float("inf"), 1 + 2j, "a\0é\ud800", ..., slice(1, None, 2)],
        *[torch.bfloat16, torch.device("cuda:1"), torch.channels_last, torch.Size([2, 3])],
        *[(1, [2.0, {"b": (), "a": {3}}]), frozenset([1]), collections.deque([1, 2], maxlen=3)],
    ],
    ids=ascii,
)
def test_any_value_is_state(value):
    assert repr(reload(holding(value=value))()) == repr((value,))


@pytest.mark.parametrize(
    "tensor",
    [
        *[torch.arange(5).to(d) for d in (torch.bool, torch.int8, torch.half, torch.bfloat16, torch.cdouble)],
        torch.arange(24.0).view(2, 3, 4).permute(2, 0, 1)[1:, :, ::2],
        torch.arange(3.0).expand(4, 3),
        torch.tensor([1 + 2j]).conj(),
        torch.tensor([1 + 2j]).conj().imag,
        torch.tensor(7),
        torch.empty(0, 3),
    ],
)
def test_tensors_keep_their_values_and_strides(tensor):
    loaded = reload(holding(odd=torch.ones(3, dtype=torch.int8), value=tensor)).value
    torch.testing.assert_close(loaded, tensor, rtol=0, atol=0, check_stride=True)
    assert loaded.data_ptr() % loaded.element_size() == 0


def test_what_was_shared_stays_shared():
    weight, items = nn.Parameter(torch.zeros(2, 3)), [1]
    loaded = reload(holding(a=weight, b=weight, row=weight.detach()[1], inside=[weight, items], items=items))
    assert loaded.a is loaded.b is loaded.inside[0] and isinstance(loaded.a, nn.Parameter)
    assert loaded.inside[1] is loaded.items
    loaded.row.fill_(5)
    assert loaded.a.tolist() == [[0, 0, 0], [5, 5, 5]]


def test_other_tools_read_the_weights():
    state = {"weight": torch.randn(3, 5), "steps": torch.tensor(4), "mask": torch.rand(7) > 0.5}
    torch.testing.assert_close(safetensors.torch.load(to_bytes(holding(**state))), state)


def test_the_same_model_saves_to_the_same_bytes():
    content = to_bytes(holding(a=nn.Parameter(torch.randn(3)), b={"k": 1}), extra_files={"x": "y"})
    assert to_bytes(rushlight.load(io.BytesIO(content))) == content


def test_extra_files():
    content = to_bytes(holding(), extra_files={"labels.txt": "é", "raw": b"\xff\0", "empty": ""})
    everything, one = {}, {"raw": ""}
    rushlight.load(io.BytesIO(content), extra_files=everything)
    rushlight.load(io.BytesIO(content), extra_files=one)
    assert everything == {"labels.txt": "é".encode(), "raw": b"\xff\0", "empty": b""}
    assert one == {"raw": b"\xff\0"}


def test_map_location_moves_every_tensor():
    loaded = reload(holding(a=nn.Parameter(torch.ones(2)), b=[torch.ones(2)]), map_location="meta")
    assert loaded.a.is_meta and loaded.b[0].is_meta


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (torch.ones(1, device="meta"), "meta"),
        (torch.eye(2).to_mkldnn(), "strided and sparse"),
        (cycle(), "itself"),
        (object(), "object"),
    ],
    ids=["meta", "mkldnn", "cycle", "object"],
)
def test_what_a_file_cannot_hold_is_named(tmp_path, value, reason):
    with pytest.raises(rushlight.ArchiveError, match=f"culprit.*{reason}"):
        rushlight.save(holding(culprit=value), tmp_path / "model.rush")
    assert not os.listdir(tmp_path)


def test_wrong_paths_and_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.rush"):
        rushlight.load(tmp_path / "absent.rush")
    with pytest.raises(FileNotFoundError, match="absent/model.rush"):
        rushlight.save(holding(), tmp_path / "absent" / "model.rush")
    with pytest.raises(IsADirectoryError):
        rushlight.load(tmp_path)
    with pytest.raises(TypeError, match="rushlight.script"):
        rushlight.save(nn.Linear(1, 1), tmp_path / "model.rush")
    with pytest.raises(TypeError, match="binary"):
        rushlight.save(holding(), io.StringIO())
