import collections
import copy
import io

import pytest
import torch
from torch import nn

import rushlight
from devices import CPU, DEVICE, HAS_DATA, needs_data
from oracle import reloaded
from rushlight import PlacementError, colocate, device_of, dtype_of, place_like

Pair = collections.namedtuple("Pair", "first second")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
        self.head.weight = self.embed.weight
        self.mask = self.same_mask = nn.Buffer(torch.rand(5))
        self.steps = nn.Buffer(torch.arange(3))
        self.table = torch.rand(3)
        self.tables = {"all": [self.table, (self.table[1:], "text")]}
        self.listed = [self.embed.weight]

    def forward(self, tokens):
        return self.head(self.embed(tokens) + self.tables["all"][0]) * self.mask + self.table.sum()


def load_there(model):
    file = io.BytesIO()
    rushlight.save(rushlight.script(model, torch.arange(2)), file)
    return rushlight.load(io.BytesIO(file.getvalue()), map_location=DEVICE)


def beside_a_base(model):
    colocate(nn.ModuleList([nn.Linear(1, 1, device=DEVICE), model]))
    return model


def placed(model):
    return place_like(model, nn.Linear(1, 1, device=DEVICE))


@pytest.mark.parametrize(
    "move",
    [
        placed,
        beside_a_base,
        load_there,
        lambda model: placed(rushlight.script(model, torch.arange(2))),
        lambda model: placed(reloaded(rushlight.script(model, torch.arange(2)))),
    ],
)
def test_plain_attributes_move_and_ties_hold(move):
    eager = Tied()
    m = move(copy.deepcopy(eager))
    assert m.head.weight is m.embed.weight is m.listed[0] and type(m.head.weight) is nn.Parameter
    assert m.mask is m.same_mask and m.table is m.tables["all"][0]
    view = m.tables["all"][1][0]
    assert view.untyped_storage()._cdata == m.table.untyped_storage()._cdata and view.storage_offset() == 1
    assert {one.device for one in (*m.parameters(), *m.buffers(), m.table, view)} == {DEVICE}
    result = m(torch.arange(4, device=DEVICE))
    assert result.device == DEVICE and result.requires_grad
    if HAS_DATA:
        torch.testing.assert_close(result.cpu(), eager(torch.arange(4)))


def test_only_floating_tensors_are_cast():
    new = Tied()
    new.pair = Pair(new.table, 1)
    new.phase = nn.Buffer(torch.ones(2, dtype=torch.complex64))
    assert place_like(new, torch.ones(1, dtype=torch.float64, device=DEVICE)) is new
    assert (device_of(new), dtype_of(new), new.table.dtype) == (DEVICE, torch.float64, torch.float64)
    assert new.pair.first is new.table
    assert (new.steps.dtype, new.phase.dtype) == (torch.int64, torch.complex64)
    assert dtype_of(place_like(nn.Linear(1, 1).half(), torch.arange(2, device=DEVICE))) == torch.half


def test_gradients_optimizers_and_views_of_parameters_survive():
    new = nn.Linear(2, 3)
    new.transposed = new.weight.t()
    optimizer = torch.optim.SGD(new.parameters(), lr=1)
    new.weight.sum().backward()
    place_like(new, torch.ones(1, dtype=torch.float64))
    assert optimizer.param_groups[0]["params"][0] is new.weight
    new.transposed.sum().backward()
    torch.testing.assert_close(new.weight.grad, torch.full((3, 2), 2, dtype=torch.float64))
    optimizer.step()
    torch.testing.assert_close(new.transposed, new.weight.t())


def test_layers_with_their_own_way_of_moving():
    base = torch.ones(1, dtype=torch.float64)
    x = torch.ones(4, 1, 2, dtype=torch.float64)
    assert place_like(nn.LSTM(2, 3), base)(x)[0].dtype == torch.float64
    assert place_like(nn.LazyLinear(3), base)(x).dtype == torch.float64
    assert place_like(nn.RNN(2, 3), base.to(DEVICE))(x.to(DEVICE))[0].device == DEVICE


def test_frozen_weights_move():
    eager = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 2)).eval()
    x = torch.rand(1, 2, 2, 2)
    for move in (placed, beside_a_base, lambda m: m.to(DEVICE)):
        frozen = rushlight.freeze(rushlight.script(eager, x))
        frozen(x)
        result = move(frozen)(x.to(DEVICE))
        assert result.device == frozen.device == DEVICE
        if HAS_DATA:
            torch.testing.assert_close(result.cpu(), eager(x))


class Spread(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout())
        self.last = nn.Linear(2, 2, device=DEVICE, dtype=torch.float64)
        self.seen = []

    def forward(self, x):
        self.seen.append(x.add_(1))
        return {"out": self.last(self.first(x).to(self.last.weight)), "loss": torch.tensor(0)}


def test_an_example_picks_the_device_of_the_output_and_has_no_effect():
    base, x = Spread(), torch.zeros(3, 2)
    with pytest.raises(PlacementError, match=f"(?s)cpu: first\n  {DEVICE}: last.*example_inputs="):
        place_like(nn.Linear(2, 2), base)
    generator = torch.get_rng_state()
    new = place_like(nn.LayerNorm(2), base, example_inputs=x)
    assert (device_of(new), dtype_of(new)) == (DEVICE, torch.float64)
    assert not (base.seen or x.any() or base.first[0].running_mean.any())
    assert torch.equal(generator, torch.get_rng_state())
    assert device_of(place_like(nn.Linear(2, 2), nn.ReLU(), (x.to(DEVICE),))) == DEVICE


@colocate
class Stacked(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.extra = nn.Linear(2, 2)

    def forward(self, x):
        return self.extra(self.base(x))


class Taller(Stacked):
    def __init__(self, base):
        super().__init__(base)
        self.top = nn.Linear(2, 2)


@pytest.mark.parametrize("device", [CPU, DEVICE])
def test_the_decorator_follows_the_base(device):
    @colocate
    class Chain(nn.Sequential):
        pass

    @rushlight.script
    @colocate
    class Compiled(Taller):
        pass

    base = nn.Linear(2, 2, device=device)
    for m in (Stacked(base), Taller(base), Chain(base, nn.Linear(2, 2)), Compiled(base)):
        assert device_of(m) == rushlight.script(m)(torch.ones(2, device=device)).device == device


@needs_data
def test_two_other_devices_move_nothing():
    parts = {"a": nn.Linear(1, 1), "b": nn.Linear(1, 1, device=DEVICE), "c": nn.Linear(1, 1, device="meta")}
    with pytest.raises(PlacementError, match=f"cpu: a\n  {DEVICE}: b\n  meta: c"):
        colocate(nn.ModuleDict(parts))
    assert [device_of(part).type for part in parts.values()] == ["cpu", DEVICE.type, "meta"]


def test_a_move_that_fails_moves_nothing():
    new = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1, device="meta"))
    with pytest.raises(NotImplementedError, match="meta"):
        place_like(new, torch.ones(1, dtype=torch.float64))
    assert dtype_of(new) == torch.float32


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: place_like(torch.ones(1), nn.Linear(1, 1)),
        lambda: place_like(nn.Linear(1, 1), "cpu"),
        lambda: place_like(nn.Linear(1, 1), torch.ones(1), torch.ones(1)),
        lambda: colocate(int),
    ],
)
def test_misuse(misuse):
    with pytest.raises(TypeError, match="module"):
        misuse()
