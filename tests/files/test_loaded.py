import copy
import io
import pickle

import pytest
import torch
from torch import nn

import rushlight


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False))
        self.layers[2].weight = self.layers[0].weight
        self.register_buffer("shift", torch.ones(3), persistent=False)
        self.gain, self.squash, self.note, self.seen = 2.0, "tanh", ["never", "read"], []

    def forward(self, x):
        self.seen.append(x.shape[0])
        y = self.layers(x) * self.gain + self.shift
        return y.tanh() if self.squash == "tanh" else y


X = torch.randn(4, 3)


def reload(compiled):
    file = io.BytesIO()
    rushlight.save(compiled, file)
    return rushlight.load(io.BytesIO(file.getvalue()))


@pytest.fixture
def pair():
    module = Net()
    return reload(rushlight.script(module, X)), module


def assert_agree(loaded, module, x=X):
    torch.testing.assert_close(loaded(x), module(x), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), rtol=1e-4, atol=1e-5)
    assert loaded.seen == module.seen


def test_it_trains_as_the_original_does(pair):
    for model in pair:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            model(X).square().mean().backward()
            optimizer.step()
    assert_agree(*pair)
    assert_agree(*(model.eval() for model in pair))


def test_state_can_be_set_cast_and_loaded(pair):
    state = Net().state_dict()
    for model in pair:
        model.gain = 0.5
        model.layers[1].eps = 0.25
        model.load_state_dict(state)
        model.double()
    assert_agree(*pair, X.double())


def test_what_was_compiled_in_cannot_be_changed(pair):
    loaded, _ = pair
    assert (loaded.squash, loaded.note, loaded.layers[2].bias) == ("tanh", ["never", "read"], None)
    with pytest.raises(AttributeError, match="rushlight.Attribute"):
        loaded.squash = "none"
    with pytest.raises(AttributeError, match="compiled into"):
        loaded.layers = nn.Identity()
    with pytest.raises(RuntimeError, match="only holds state"):
        loaded.layers.register_forward_hook(print)
    with pytest.raises(AttributeError, match="rushlight.Attribute"):
        reload(loaded).squash = "none"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), reload])
def test_copies_are_independent(pair, duplicate):
    loaded, module = pair
    twin = duplicate(loaded)
    loaded(X)
    loaded.layers[0].weight.detach().zero_()
    assert_agree(twin, module)


def test_hooks_on_the_root_run(pair):
    loaded, module = pair
    loaded.register_forward_hook(lambda _, arguments, result: result + 1)
    torch.testing.assert_close(loaded(X), module(X) + 1)


def test_a_function_loads_as_a_module():
    offset = torch.arange(3.0)

    def shifted(x, scale=2):
        return x * scale + offset

    loaded = reload(rushlight.script(shifted, (X, 3)))
    torch.testing.assert_close(loaded(X, scale=5), shifted(X, 5))
    assert repr(loaded) == "shifted()"
