"""With inputs to run on, the tensors between convolutions have 8 bits too."""

import re

import pytest
import torch
from torch import nn

import rushlight
from machine_code import assert_wholly_native
from quantizing.layers import Residual, error_of, layers_of, quantized

pytestmark = pytest.mark.usefixtures("no_grad")


def images(count, channels=3):
    return [(torch.randn(2, channels, 12, 12),) for _ in range(count)]


def roundings(module):
    """The step of each, in program order."""
    return re.findall(r"round_to_steps\(\w+, ([^,]+),", module.code)


def test_convolutions_take_8_bits():
    module, (x,) = Residual().eval(), images(1)[0]
    plain = quantized(module, (x,), "int8")
    assert not roundings(plain) and all(one.activation_error is None for one in layers_of(plain).values())
    small = quantized(module, (x,), "int8", calibration=iter(images(4)))
    for name, layer in layers_of(small).items():
        assert (layer.activation_error is None) if name == "head" else (0 < layer.activation_error < 0.04)
    assert 0 < error_of(small(x), module(x)) < 0.03 and not small(x).equal(plain(x))
    assert re.search(r"blocks.0.first .* 7 bits, 0\.\d\d%", str(rushlight.quantization_report(small)))


def test_pools_and_residual_sums_read_the_same_8_bits():
    calls = images(2)
    steps = roundings(quantized(Residual(), calls[0], "int8", calibration=calls))
    # The stem; the pool, and the first block's convolution and sum; the second block's two convolutions.
    assert [steps.count(step) for step in dict.fromkeys(steps)] == [1, 3, 1, 2, 1]


def test_machine_code_gives_the_interpreters_answer():
    module, calls = Residual(), images(2)
    native, interpreted = (
        quantized(module, calls[0], "int8", mode=mode, calibration=calls) for mode in ("always", "off")
    )
    # A sum that differs in its last bit may be rounded to another step.
    assert error_of(native(*calls[1]), interpreted(*calls[1])) < 2e-3
    assert_wholly_native(native, 1)


class Skipping(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.first, self.second, self.finish = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1), finish

    def forward(self, x):
        hidden = self.first(x)
        return self.finish(x, hidden, self.second(hidden))


@pytest.mark.parametrize(
    "finish",
    [
        lambda x, hidden, y: x + y,
        lambda x, hidden, y: (hidden + y, hidden),
        lambda x, hidden, y: hidden.mul_(100) + y,
    ],
    ids=["an argument", "a result", "changed"],
)
def test_a_tensor_whose_floats_are_needed_is_rounded_only_for_convolutions(finish):
    module, calls = Skipping(finish), images(2, 8)
    small = quantized(module, calls[0], "int8", calibration=calls)
    assert len(roundings(small)) == 2 and error_of(small(*calls[0]), module(*calls[0])) < 0.03


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.usual, self.rare = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1)

    def forward(self, x):
        return self.usual(x) if len(x) > 1 else self.rare(x * 50)


def test_a_layer_that_was_not_reached_takes_floats():
    module, calls = Branching(), images(2, 8)
    small = quantized(module, calls[0], "int8", calibration=calls)
    assert layers_of(small)["rare"].reason == "input in floats: the calibration did not reach it"
    assert error_of(small(calls[0][0][:1]), module(calls[0][0][:1])) < 0.02


@pytest.mark.parametrize(("offset", "bits"), [(0, 7), (300, 13), (1e6, None)])
def test_an_input_that_the_results_depend_on_finely_gets_more_bits(offset, bits):
    """Its own error is tiny, but the layer takes away most of it."""
    module = nn.Sequential(*(one for _ in range(4) for one in (nn.Conv2d(16, 16, 1), nn.ReLU())))
    x = torch.rand(2, 16, 12, 12)
    module[2].bias.add_(offset / 10)
    module[4].bias.sub_(module[4].weight.sum((1, 2, 3)) * offset / 10)
    layers = layers_of(quantized(module, (x,), "int8", calibration=[(x,)]))
    assert [layer.activation_bits for layer in layers.values()] == [7, 7, bits, 7]
    assert layers["4"].reason == (None if bits else "input in floats: rounding it changes too much")


@pytest.mark.parametrize("groups", [1, 2])
def test_biases_make_up_for_the_mean_of_the_weights_error(groups):
    module, x = nn.Conv2d(64, 32, 3, groups=groups), torch.rand(4, 64, 12, 12) + 2
    plain, fitted = (quantized(module, (x,), "int4", calibration=given) for given in (None, [(x,)]))
    assert error_of(fitted(x), module(x)) < 0.3 * error_of(plain(x), module(x))


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls = nn.Conv2d(16, 16, 1), 0

    def forward(self, x):
        self.calls += 1
        return self.layer(x.mul_(2)) + torch.randn_like(x) + self.calls


def test_trials_start_from_the_same_state_inputs_and_random_numbers():
    calls = images(3, 16)
    small = quantized(Noisy(), calls[0], "int8", calibration=calls)
    assert layers_of(small)["layer"].activation_bits == 8 and small.calls == 0


@pytest.mark.parametrize(("number", "reason"), [(0.0, "all zeros"), (torch.nan, "not finite")])
def test_inputs_that_give_no_range(number, reason):
    module, (x,) = nn.Sequential(nn.Conv2d(8, 8, 1)), images(1, 8)[0]
    small = quantized(module, (x,), "int8", calibration=[(x * number,)])
    assert reason in layers_of(small)["0"].reason and error_of(small(x), module(x)) < 0.02


def test_4_bit_weights_are_fitted_to_their_inputs():
    module, x = nn.Linear(256, 256, bias=False), torch.randn(64, 256)
    x[:, ::32] *= 20
    plain, fitted = (quantized(module, (x,), "int4", calibration=given) for given in (None, [{"input": x}]))
    assert error_of(fitted(x), module(x)) < 0.7 * error_of(plain(x), module(x))


def test_a_wrong_input_is_named():
    calls = images(1)
    with pytest.raises(RuntimeError, match="channels") as raised:
        quantized(Residual(), calls[0], "int8", calibration=[*calls, *images(1, 5)])
    assert "calibration input 2" in raised.value.__notes__[-1]
