"""Models whose weights torchao has quantised into its subclasses of Tensor."""

import functools

import torch
from torch import nn
from torchao import quantization as ao
from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig

TITLE = "torchao"
TARGET = 1.0
FROM_CPP = True

CONFIGS = {
    "int8 weights": ao.Int8WeightOnlyConfig,
    "int8 weights in groups": lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(16)),
    "int8 weights and activations": ao.Int8DynamicActivationInt8WeightConfig,
    "int4 weights": lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(16)),
    "int4 weights, int8 activations": lambda: ao.Int8DynamicActivationIntxWeightConfig(
        torch.int4, ao.PerGroup(16)
    ),
    "packed int4 weights": lambda: PrototypeInt4WeightOnlyConfig(32),
    "float8 weights": ao.Float8WeightOnlyConfig,
}


def perceptron(config):
    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32, bias=False)).eval()
    ao.quantize_(model, config())
    return model, [(torch.randn(4, 32),), (torch.randn(2, 20, 32),)]


def embedding():
    model = nn.Sequential(nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 50)).eval()
    config = ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0))
    ao.quantize_(model, config, lambda module, _: isinstance(module, (nn.Embedding, nn.Linear)))
    return model, [(torch.randint(50, (5,)),), (torch.randint(50, (2, 9)),)]


def encoder():
    model = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    ao.quantize_(model, ao.Int8WeightOnlyConfig())
    return model, [(torch.randn(1, 5, 32),), (torch.randn(3, 9, 32),)]


def entries():
    for name, config in CONFIGS.items():
        yield name, functools.partial(perceptron, config)
    yield "embedding", embedding
    yield "transformer layer", encoder
