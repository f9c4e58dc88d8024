"""What the files in this folder were made from. Neither they nor these programs may ever change.

Each function gives a program, and the calls to make on it. A file's extra file "results" has what those
gave when it was saved, as JSON.
"""

import torch
from torch import nn

import rushlight
from archive.version_1.originals import filled, ramp


def words():
    """A tied table in bytes, and products in blocks of nibbles, the last of which is padded."""
    layers = [nn.Embedding(12, 64), nn.Linear(64, 67), nn.Tanh(), nn.Linear(67, 64), nn.Linear(64, 12)]
    layers[-1].weight = layers[0].weight
    return filled(nn.Sequential(*layers)), [(torch.tensor([[3, 1, 4]]),), (torch.tensor([11, 0]),)]


def pictures():
    """Convolutions in bytes, whose inputs are rounded with a sign and without."""
    layers = [nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 4, 1)]
    return filled(nn.Sequential(*layers)), [(ramp(1, 16, 4, 4),), (ramp(2, 16, 2, 6),)]


#: How each was made, from the compiled program and its calls.
ORIGINALS = {
    words: lambda compiled, calls: rushlight.quantize(compiled, "int4"),
    pictures: lambda compiled, calls: rushlight.quantize(compiled, "int8", calibration=calls),
}
