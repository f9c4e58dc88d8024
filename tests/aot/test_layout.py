"""Which libraries have a bound on their memory, and that it is enough for each call."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from standalone import LibraryError, build, check, compare


class Window(nn.Module):
    """Its state grows for a while."""

    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.zeros(2))

    def forward(self, x):
        self.kept = torch.cat([self.kept, x])[-100:]
        return self.kept * 2


class Framer(nn.Module):
    """It keeps what does not fill a frame."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rest", torch.zeros(2))

    def forward(self, x):
        joined = torch.cat([self.rest, x])
        whole = len(joined) // 16 * 16
        self.rest = joined[whole:]
        return joined[:whole] * 2


def pairs(x):
    return (x[:, None] - x).softmax(1) @ x


def stretched(x):
    return F.interpolate(F.pad(x, (1, 1))[None, None], scale_factor=2.5)


def masked(x):
    return x[x > 0].exp()


@pytest.mark.parametrize(
    ("program", "most_bytes"),
    [(Window(), 3000), (Framer(), 3000), (pairs, 20000), (stretched, 4000), (masked, 3000)],
    ids=["window", "framer", "pairs", "stretched", "masked"],
)
def test_bounds_on_the_arguments_bound_the_memory(program, most_bytes, tmp_path):
    calls = [(torch.rand(n) - 0.1,) for n in (5, 40, 1, 40, 17, 40, 40, 2)]
    library = check(program, ["float32[n<=40]"], calls, tmp_path)
    assert library.is_bounded and "#define NET_WORKSPACE_BYTES " in library.header
    assert library.description["workspace_bytes"] + library.description["state_bytes"] < most_bytes


def test_an_int_that_is_a_size_has_no_bound(tmp_path):
    def ramp(x, count: int):
        return x * torch.ones(count, count)

    library = check(ramp, ["float32[]", "int"], [(torch.tensor(2.0), n) for n in (3, 300, 3, -1)], tmp_path)
    assert not library.is_bounded and "#define NET_WORKSPACE_BYTES" not in library.header
    with library.start() as model:
        for count in (2**20, 2**31, 2**32, 2**62):
            with pytest.raises(LibraryError, match="OUT_OF_MEMORY|OVERFLOW|BAD_SIZE|UNSUPPORTED"):
                model(torch.tensor(2.0), count)
        for _ in range(3):
            model(torch.tensor(2.0), 50)
        before = model.allocations
        model(torch.tensor(2.0), 50)
        assert model.allocations == before > 0


def halvings(x):
    steps = []
    while x.abs().max() > 1:
        x = x / 2
        steps.append(x)
    return steps


HALVINGS = [(torch.full((3,), 2.0**k),) for k in (3, 70, 0, 5)]


def test_a_list_grows_as_far_as_it_must(tmp_path):
    library = check(halvings, ["float32[3]"], HALVINGS, tmp_path)
    assert not library.is_bounded
    assert len(library.run_host(*HALVINGS[0])) == 3


def test_a_capacity_bounds_a_list(tmp_path):
    library = check(halvings, ["float32[3]"], [HALVINGS[0], HALVINGS[3]], tmp_path, capacity=8)
    assert library.is_bounded
    with library.start() as model, pytest.raises(LibraryError, match="(?s)PAST_BOUND: .*capacity is 8"):
        model(*HALVINGS[1])


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(0, 4))

    def forward(self, x):
        self.keys = torch.cat([self.keys, x])
        return (x @ self.keys.T).softmax(-1) @ self.keys

    @rushlight.export
    def forget(self):
        self.keys = torch.zeros(0, 4)


def test_a_capacity_bounds_a_state_that_grows(tmp_path):
    inputs, calls = {"forward": ["float32[3,4]"], "forget": []}, [(x,) for x in torch.randn(5, 3, 4)]
    library = build(Cache(), inputs, tmp_path, example=calls[0])
    assert "'keys' may grow, and no capacity was given" in library.header
    library = build(Cache(), inputs, tmp_path, example=calls[0], capacity=12)
    assert library.is_bounded
    with library.start() as model:
        for _ in range(2):
            compare(model, Cache(), calls)
            with pytest.raises(LibraryError, match="PAST_BOUND: .*'keys' has outgrown the capacity of 12"):
                model(*calls[0])
            model.call("forget")


class Stream(nn.Module):
    """Only the end of its loop says how little is left."""

    def __init__(self):
        super().__init__()
        self.register_buffer("pending", torch.zeros(0))

    def forward(self, x):
        samples, level = torch.cat([self.pending, x]), torch.zeros(())
        while len(samples) >= 8:
            level = level + samples[:8].square().sum()
            samples = samples[4:]
        self.pending = samples
        return level


def test_a_state_within_the_capacity_goes_on_for_ever(tmp_path):
    calls = [(torch.randn(n),) for n in (13, 2, 22, 5) * 5]
    assert check(Stream(), ["float32[n<=22]"], calls, tmp_path, capacity=8).is_bounded
