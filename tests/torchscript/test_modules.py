"""Whole models, scripted, traced and frozen: their results, state, methods and files."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import rushlight
from rushlight._torchscript import convert
from rushlight._torchscript.enumerations import STORAGE_DTYPES
from torchscript import peer
from torchscript.peer import check, pytestmark, script  # noqa: F401


class Net(nn.Module):
    kind: torch.jit.Final[str] = "net"

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.5))
        self.head = nn.Linear(4, 2)
        self.scale = 2.0
        self.steps = 1
        self.unread = ["a"]

    def forward(self, x: Tensor):
        x = F.interpolate(self.body(x), scale_factor=2.0).mean((2, 3))
        for _ in range(self.steps):
            x = x * self.scale
        return self.head(x.view(x.size(0), -1))

    @torch.jit.export
    def features(self, x: Tensor):
        return self.body(x)


IMAGES = torch.randn(2, 3, 6, 6)
SEQUENCE = torch.randn(5, 2, 8)
MODELS = {
    "net": (Net, (IMAGES,)),
    "lstm": (lambda: nn.LSTM(8, 4, 2, bidirectional=True), (SEQUENCE,)),
    "gru": (lambda: nn.GRU(8, 4), (SEQUENCE,)),
    "decoder": (lambda: nn.TransformerDecoderLayer(8, 2, 16), (SEQUENCE, SEQUENCE)),
    "fast_path": (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (SEQUENCE,)),
    "embedding": (lambda: nn.EmbeddingBag(9, 3, max_norm=1.0), (torch.tensor([[1, 2], [8, 0]]),)),
}


@pytest.mark.parametrize("how", ["scripted", "traced", "frozen"])
@pytest.mark.parametrize("name", MODELS)
def test_models(name, how):
    make, example = MODELS[name]
    model = make().eval()
    made = peer.trace(model, example, check_trace=False) if how == "traced" else script(model)
    if how == "frozen":
        made = peer.freeze(made, ["forward__0"] * hasattr(made, "forward__0"))
    original, converted = peer.both(peer.saved(made))
    method = "forward__0" if hasattr(original, "forward__0") else "forward"
    other = tuple(x[:1] for x in example) if name == "net" else example
    with torch.no_grad():
        peer.assert_same(getattr(converted, method)(*example), getattr(original, method)(*example))
        peer.compare(getattr(peer.reloaded(converted), method), getattr(original, method), other)
    assert list(converted.state_dict()) == list(original.state_dict())


@pytest.fixture(scope="module")
def net_archive():
    return peer.saved(script(Net().eval()), _extra_files={"config.json": "{}", "b/in": b"\xff"}).getvalue()


def test_every_attribute_can_be_set(net_archive):
    pair = peer.both(io.BytesIO(net_archive))
    for module in pair:
        module.scale, module.steps, module.unread = 3, 2, ["b"]
        module.head.bias = nn.Parameter(torch.ones(2))
        module.train()
    original, converted = pair
    peer.compare(converted, original, (IMAGES,), (IMAGES,))
    peer.assert_same(converted.state_dict(), original.state_dict())
    again = peer.reloaded(converted)
    assert (again.steps, again.unread, again.training, again.kind) == (2, ["b"], True, "net")
    again.steps = original.steps = 0
    peer.compare(again, original, (IMAGES,))


def test_training(net_archive):
    pair = peer.both(io.BytesIO(net_archive))
    for module in pair:
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            module(IMAGES).square().sum().backward()
            optimizer.step()
    peer.assert_same(dict(pair[1].named_parameters()), dict(pair[0].named_parameters()))
    assert not torch.equal(pair[1].head.weight, convert(io.BytesIO(net_archive)).head.weight)


def test_methods_of_submodules_survive_copies_and_files(net_archive):
    original, converted = peer.both(io.BytesIO(net_archive))
    for module in (
        converted,
        peer.reloaded(converted),
        copy.deepcopy(converted),
        pickle.loads(pickle.dumps(converted)),
    ):
        peer.compare(module.features, original.features, (IMAGES,))
        peer.compare(module.body, original.body, (IMAGES,))
        peer.compare(module.body[0].forward, getattr(original.body, "0"), (IMAGES,))
    twin = copy.deepcopy(converted)
    twin.head.bias.data += 1
    peer.assert_same(twin.head(torch.ones(4)), converted.head(torch.ones(4)) + 1)


def test_extra_files_and_devices(net_archive, tmp_path):
    (tmp_path / "old.pt").write_bytes(net_archive)
    wanted, everything = {"config.json": ""}, {}
    convert(tmp_path / "old.pt", extra_files=wanted).save(tmp_path / "new.rush")
    rushlight.load(tmp_path / "new.rush", extra_files=everything)
    assert (wanted, everything) == ({"config.json": b"{}"}, {"config.json": b"{}", "b/in": b"\xff"})
    assert convert(str(tmp_path / "old.pt"), "meta")(IMAGES.to("meta")).shape == (2, 2)


def test_freezing_and_graphs(net_archive):
    original, converted = peer.both(io.BytesIO(net_archive))
    frozen = rushlight.freeze(converted)
    peer.compare(frozen, original, (IMAGES,))
    assert not frozen.inlined_graph.find_nodes("aten::batch_norm")
    assert converted.graph.find_nodes("core::loop")
    assert "conv2d" in converted.code


class Weights(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Embedding(4, 3), nn.Linear(3, 4)
        self.decoder.weight = self.encoder.weight
        self.again = self.decoder
        self.register_buffer("whole", torch.arange(12.0).view(3, 4))
        self.register_buffer("part", self.whole.t()[1:, ::2])
        self.register_buffer("conjugate", torch.tensor([1 + 2j]).conj())
        self.empty = torch.zeros(0, 3)
        dtypes = [
            dtype for dtype in list(STORAGE_DTYPES.values())[:30] if not str(dtype).startswith("torch.q")
        ]
        self.each = [
            torch.arange(2 * dtype.itemsize, dtype=torch.uint8).remainder(2).view(dtype) for dtype in dtypes
        ]

    def forward(self, x: Tensor):
        self.whole += 1
        return self.again(self.encoder(x)), self.part.clone(), self.conjugate + 0, self.empty


def test_tied_weights_views_and_dtypes():
    model = Weights()
    _, converted = peer.both(peer.saved(script(model)))
    for module in (converted, peer.reloaded(converted)):
        assert module.decoder.weight is module.encoder.weight
        assert module.part.untyped_storage().data_ptr() == module.whole.untyped_storage().data_ptr()
        for got, want in zip(module.each, model.each, strict=True):
            assert got.dtype == want.dtype and torch.equal(got.view(torch.uint8), want.view(torch.uint8))
    check(script(model), (torch.tensor([1]),), (torch.tensor([2]),))


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.randn(2, 2)
        self.names = {"a": 1}
        self.cache: Tensor | None = None

    def forward(self, x: Tensor):
        return x @ self.weight, self.names

    @torch.jit.export
    def __getstate__(self):
        return self.weight.half(), list(self.names.keys()), self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, list[str], bool]):
        self.weight = state[0].float() * 2
        self.names = {name: len(name) + 1 for name in state[1]}
        self.training = state[2]


def test_setstate():
    _, converted = check(script(nn.Sequential(nn.Tanh(), Packed())), (torch.ones(1, 2),))
    assert converted[1].names == {"a": 2}


def doubled(module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] * 2


def shifted(module, inputs: tuple[Tensor], output: Tensor):
    return output + inputs[0].sum()


def test_hooks():
    model = nn.Sequential(nn.Linear(2, 2))
    for module in (model, model[0]):
        module.register_forward_pre_hook(doubled)
        module.register_forward_hook(shifted)
    x = torch.ones(1, 2)
    original, converted = check(script(model), (x,))
    peer.compare(converted.forward, original.forward, (x,))
    peer.compare(converted[0], getattr(original, "0"), (x,))
    converted.register_forward_hook(lambda module, inputs, output: -output)
    peer.assert_same(converted(x), -original(x))


class WithProperty(nn.Module):
    def __init__(self):
        super().__init__()
        self.raw = 1.0

    @property
    def gain(self) -> float:
        return self.raw * 2

    @gain.setter
    def gain(self, value: float):
        self.raw = value / 2

    def forward(self, x: Tensor):
        self.gain = self.gain + 1
        return x * self.gain


def test_properties():
    check(script(WithProperty()), (torch.ones(2),), (torch.ones(2),))


def test_a_traced_function_with_sizes_and_constants():
    total = torch.zeros(3)

    def f(x):
        total.add_(x.sum(0))
        rows = x.shape[0]
        rows += 1
        return x.reshape(x.shape[0] // 2, -1) * 0.5, torch.arange(rows).to(x.device, x.dtype), total * 1

    check(peer.trace(f, (torch.ones(4, 3),), check_trace=False), (torch.ones(4, 3),), (torch.randn(6, 3),))


def test_custom_operators():
    with torch.library._scoped_library("old_archive_test", "DEF") as library:
        library.define("spread(Tensor x, int[] sizes, ScalarType dtype, *, float by=1.0) -> (Tensor[], int)")
        library.impl("spread", lambda x, sizes, dtype, by=1.0: ([(x * by).to(dtype)] * sizes[0], 7), "CPU")

        def f(x: Tensor):
            parts, count = torch.ops.old_archive_test.spread(x, [2], torch.int32, by=3.0)
            parts.append(x)
            return parts, count

        check(script(f), (torch.ones(2),))
