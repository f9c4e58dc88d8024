"""Potentials and graph networks as their libraries write them, each of which must be wholly machine code."""

import functools
import sys
from pathlib import Path

import torch
from torch import nn

from geometric_layers import geo, mlp
from potential_models import WithGrad, build_schnetpack

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import potentials

TITLE = "Potentials and graph networks as one kernel"
TARGET = WHOLE = 1.0
RELATIVE = 1e-4
WIDTH = 8
SIZES = (12, 20)


def build_mace(dtype):
    model = WithGrad(potentials.mace_model(dtype, WIDTH), compute_stress=True)
    return model.eval(), [(potentials.mace_inputs(atoms, dtype),) for atoms in SIZES]


def build_nequip(dtype):
    return WithGrad(potentials.nequip_model(dtype, WIDTH)).eval(), [
        (potentials.nequip_inputs(atoms),) for atoms in SIZES
    ]


def build_from_schnetpack(name):
    model, calls = build_schnetpack(name, stress=True)
    return model.eval(), calls


class Pooled(nn.Module):
    def __init__(self, make):
        super().__init__()
        self.first, self.second = make(), make()

    def forward(self, x, edges, batch):
        return geo.global_mean_pool(self.second(self.first(x, edges).relu(), edges), batch)


def build_layers(make):
    calls = [(torch.randn(n, WIDTH), torch.randint(n, (2, 5 * n)), torch.arange(n) // 7) for n in SIZES]
    return Pooled(make).eval(), calls


LAYERS = {
    "GCNConv": lambda: geo.GCNConv(WIDTH, WIDTH),
    "GATConv": lambda: geo.GATConv(WIDTH, WIDTH // 2, heads=2),
    "GATv2Conv": lambda: geo.GATv2Conv(WIDTH, WIDTH // 2, heads=2),
    "SAGEConv": lambda: geo.SAGEConv(WIDTH, WIDTH),
    "GINConv": lambda: geo.GINConv(mlp(WIDTH, WIDTH)),
    "EdgeConv": lambda: geo.EdgeConv(mlp(2 * WIDTH, WIDTH)),
    "TransformerConv": lambda: geo.TransformerConv(WIDTH, WIDTH // 2, heads=2),
}


def entries():
    for name, dtype in (("float32", torch.float32), ("float64", torch.float64)):
        yield f"MACE-{name}", functools.partial(build_mace, dtype)
        yield f"NequIP-{name}", functools.partial(build_nequip, dtype)
    for name in ("SchNet", "PaiNN"):
        yield name, functools.partial(build_from_schnetpack, name)
    for name, make in LAYERS.items():
        yield name, functools.partial(build_layers, make)
