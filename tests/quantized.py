"""A learned-threshold quantizer, as people who train for accelerators write it, and a ResNet that uses it."""

import torch
from torch import nn


class Quantizer(nn.Module):
    def __init__(self, bits=2, slope=4.0):
        super().__init__()
        self.bits, self.slope = bits, slope
        self.thresholds = nn.Parameter(torch.linspace(-1, 1, 2**bits - 1))
        self.register_buffer("step", torch.tensor(1 / (2**bits - 1)))

    def forward(self, x):
        total = torch.zeros_like(x)
        for i in range(2**self.bits - 1):
            total += torch.sigmoid(self.slope * (x - self.thresholds[i]))
        return total * self.step


def quantize_convolutions(model):
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Conv2d):
                setattr(parent, name, nn.Sequential(Quantizer(), child))
    return model


def opaque_nodes(graph):
    return [node for node in graph.find_nodes() if node.kind().startswith("opaque::")]
