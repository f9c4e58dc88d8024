"""Neuraloperator's Fourier neural operators, with random weights, at two resolutions."""

import functools

import torch
from neuralop import models

TITLE = "neuraloperator"
TARGET = 1
RELATIVE = 1e-4

#: The class, the number of dimensions, and what differs from the defaults.
MODELS = {
    "FNO in 1D": ("FNO", 1, {}),
    "FNO in 2D": ("FNO", 2, {}),
    "FNO in 3D": ("FNO", 3, {}),
    "FNO with padding and a norm": ("FNO", 2, {"domain_padding": 0.25, "norm": "group_norm"}),
    "FNO that doubles the resolution": ("FNO", 2, {"resolution_scaling_factor": [2, 1]}),
    "FNO in 3D that doubles the resolution": ("FNO", 3, {"resolution_scaling_factor": [2, 1]}),
}


def build(name, dimensions, options):
    model = getattr(models, name)((4,) * dimensions, 2, 1, hidden_channels=6, n_layers=2, **options)
    return model.eval(), [
        (torch.randn(batch, 2, *(side,) * dimensions),) for batch, side in ((1, 8), (2, 11))
    ]


def entries():
    for title, model in MODELS.items():
        yield title, functools.partial(build, *model)
