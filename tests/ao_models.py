"""Small models that `torch.ao` has quantized. Each entry gives a model and its calls."""

import contextlib
import functools
import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization as ao
from torch.ao.nn import quantized
from torch.ao.nn.quantized import FloatFunctional
from torch.nn.utils import rnn

from machine_code import kernels
from programs import opt
from stages import lines_of

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"
)
#: oneDNN, which the default engine may use, rounds otherwise and gets some transposed convolutions wrong.
ENGINES = [name for name in ("fbgemm", "qnnpack") if name in torch.backends.quantized.supported_engines]


@contextlib.contextmanager
def engine(name):
    before, torch.backends.quantized.engine = torch.backends.quantized.engine, name
    try:
        yield
    finally:
        torch.backends.quantized.engine = before


@pytest.fixture(autouse=True)
def first_engine():
    with engine(ENGINES[0]):
        yield


def calls_of(*shapes):
    return [(torch.randn(shape),) for shape in shapes]


def dynamic(*layers, qconfig=ao.default_dynamic_qconfig):
    model = layers[0] if len(layers) == 1 and not type(layers[0]).__module__.startswith("torch") else None
    model = (model or nn.Sequential(*layers)).eval()
    kinds = (nn.Linear, nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell, nn.RNNCell, nn.Embedding, nn.EmbeddingBag)
    return ao.quantize_dynamic(model, dict.fromkeys(kinds, qconfig))


def static(model, calls, fused=(), qconfig=None):
    """It is calibrated on the calls themselves, so no code passes 127, beyond which FBGEMM may saturate."""
    model = ao.QuantWrapper(ao.fuse_modules(model.eval(), fused) if fused else model).eval()
    model.qconfig = qconfig or ao.get_default_qconfig(torch.backends.quantized.engine)
    model = ao.prepare(model)
    for arguments in calls:
        model(*arguments)
    return ao.convert(model), calls


def small_weights(**options):
    """Products with codes of under 64 cannot saturate."""
    return ao.MinMaxObserver.with_args(dtype=torch.qint8, quant_min=-63, quant_max=63, **options)


def perceptron(qconfig):
    model = dynamic(nn.Linear(24, 40), nn.ReLU(), nn.Linear(40, 7, bias=False), qconfig=qconfig)
    return model, calls_of((5, 24), (2, 3, 24))


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        y, state = self.layer(x)
        return y, self.layer(x * 0.5, state)[1]


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(6, 5, bidirectional=True)

    def forward(self, x, lengths):
        y, state = self.layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return rnn.pad_packed_sequence(y)[0], state


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(6, 8), nn.GRUCell(8, 8)
        self.tanh, self.relu = nn.RNNCell(8, 8), nn.RNNCell(8, 8, nonlinearity="relu")

    def forward(self, x):
        state, memory = self.lstm(x, self.lstm(x))
        return self.relu(self.tanh(self.gru(state, memory), state), memory)


class Tables(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.bags = nn.Embedding(20, 8), nn.EmbeddingBag(20, 8, mode="sum")

    def forward(self, ids, offsets):
        return self.rows(ids), self.bags(ids.flatten(), offsets)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False)
        self.clip, self.mix, self.sum = nn.ReLU6(inplace=True), nn.Conv2d(16, 16, 1), FloatFunctional()
        self.pool, self.drop, self.head = nn.AdaptiveAvgPool2d(1), nn.Dropout(), nn.Linear(16, 5)

    def forward(self, x):
        x = self.stem(x)
        x = self.sum.add_relu(self.mix(self.clip(self.depthwise(x))), x)
        return self.head(self.drop(torch.flatten(self.pool(x), 1)))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (
            nn.Conv2d(4, 8, 3, 2, 1),
            nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2),
        )
        self.swish, self.gate, self.norm = nn.Hardswish(), nn.Hardsigmoid(), nn.BatchNorm2d(8)
        self.join, self.product, self.shift = FloatFunctional(), FloatFunctional(), FloatFunctional()

    def forward(self, x):
        left, right = self.swish(self.first(x)).chunk(2, 1)
        y = self.norm(self.join.cat([left, self.second(right)], 1))
        y = self.product.mul(y, self.gate(F.adaptive_avg_pool2d(y, [1, 1])))
        y = self.shift.add_scalar(self.shift.mul_scalar(F.avg_pool2d(y, [2, 2]), -0.7), 0.1)
        return torch.relu_(y).permute(0, 3, 2, 1)


def lines():
    first, second = nn.Conv1d(4, 8, 3, padding=1, padding_mode="reflect"), nn.Conv1d(8, 4, 2, stride=2)
    model = nn.Sequential(
        first, nn.ReLU(), second, nn.LeakyReLU(), nn.MaxPool1d(2), nn.Linear(3, 6), nn.ReLU()
    )
    return static(model, calls_of((2, 4, 12), (3, 4, 13)), [["0", "1"], ["5", "6"]])


def volumes():
    model = nn.Sequential(nn.Conv3d(2, 4, (1, 2, 3), padding=1), nn.ReLU(), nn.ConvTranspose3d(4, 2, 2, 2))
    qconfig = ao.QConfig(ao.default_observer, small_weights())
    return static(model, calls_of((1, 2, 3, 4, 5), (2, 2, 2, 3, 3)), [["0", "1"]], qconfig)


def through_fx():
    from torch.ao.quantization import quantize_fx

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.weight = nn.Conv2d(4, 4, 3, padding=1), nn.Parameter(torch.randn(3, 8))

        def forward(self, x):
            y = torch.cat([F.relu(self.conv(x) + x), x], 1)
            return F.linear(F.adaptive_avg_pool2d(y, 1).view(y.size(0), -1), self.weight).sin()

    calls = calls_of((2, 4, 6, 6), (3, 4, 5, 4))
    model = quantize_fx.prepare_fx(Net().eval(), ao.get_default_qconfig_mapping(), calls[0])
    for arguments in calls:
        model(*arguments)
    return quantize_fx.convert_fx(model), calls


class Sequences(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.quantize, self.layer, self.dequantize = ao.QuantStub(), layer, ao.DeQuantStub()

    def forward(self, x):
        y, (_, memory) = self.layer(self.quantize(x))
        return self.dequantize(y), self.dequantize(memory)


def static_lstm():
    model = Sequences(nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)).eval()
    model.qconfig = ao.QConfig(ao.default_observer, small_weights(qscheme=torch.per_tensor_symmetric))
    model, calls = ao.prepare(model), calls_of((2, 2, 8), (3, 2, 8))
    for arguments in calls:
        model(*arguments)
    return ao.convert(model), calls


def dynamic_convolutions():
    model = nn.Sequential(nn.Conv2d(4, 8, 3, padding=1), nn.Flatten(2), nn.ConvTranspose1d(8, 4, 2, 2)).eval()
    mapping = {nn.Conv2d: quantized.dynamic.Conv2d, nn.ConvTranspose1d: quantized.dynamic.ConvTranspose1d}
    model = ao.quantize_dynamic(model, dict.fromkeys(mapping, _SMALL), mapping=mapping)
    return model, calls_of((2, 4, 5, 5), (3, 4, 4, 6))


def _sequences(layer, **options):
    return dynamic(Recurrent(layer), **options), calls_of((4, 3, 8), (2, 5, 8))


_SMALL = ao.QConfig(ao.default_dynamic_quant_observer, small_weights(qscheme=torch.per_tensor_symmetric))
_BUILDERS = {
    "int8": functools.partial(perceptron, ao.default_dynamic_qconfig),
    "int8 by channel": functools.partial(perceptron, ao.per_channel_dynamic_qconfig),
    "float16": functools.partial(perceptron, ao.float16_dynamic_qconfig),
    "lstm": lambda: _sequences(nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)),
    "gru": lambda: _sequences(nn.GRU(8, 4, 2)),
    "float16 lstm": lambda: _sequences(nn.LSTM(8, 4), qconfig=ao.float16_dynamic_qconfig),
    "packed lstm": lambda: (dynamic(Packed()), [(torch.randn(4, 3, 6), torch.tensor([2, 4, 1]))]),
    "cells": lambda: (dynamic(Cells(), qconfig=_SMALL), calls_of((3, 6), (2, 6))),
    "tables": lambda: (
        dynamic(Tables(), qconfig=ao.float_qparams_weight_only_qconfig),
        [(torch.randint(20, shape), torch.tensor([0, 2, 2])) for shape in ((2, 3), (3, 4))],
    ),
    "residual": lambda: static(
        Residual(), calls_of((2, 3, 8, 8), (3, 3, 12, 7)), [["stem.0", "stem.1", "stem.2"]]
    ),
    "branches": lambda: static(Branches(), calls_of((2, 4, 8, 8), (3, 4, 12, 7))),
    "lines": lines,
    "volumes": volumes,
    "fx": through_fx,
    "static lstm": static_lstm,
    "dynamic convolutions": dynamic_convolutions,
}
NAMES = list(_BUILDERS)


def model_named(name):
    if "float16" in name and torch.backends.quantized.engine != "fbgemm":
        pytest.skip("only FBGEMM has weights of float16")
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        return _BUILDERS[name]()


def ways_of(compiled):
    """How each product of its kernels is done: "dots" of ints, a weight that it "widens", or in "floats"."""
    schedules = "".join(opt(kernel.program(), "--stop-after", "schedule") for kernel in kernels(compiled))
    products = lines_of(schedules, "product") + lines_of(schedules, "winograd")
    return {found[1] if (found := re.search(r" (dots|widens)", line)) else "floats" for line in products}
