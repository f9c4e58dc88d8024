"""Interatomic potentials from MACE and SchNetPack, with their derivatives, for two numbers of atoms."""

import functools

import numpy as np
import torch
from torch import nn

import rushlight

rushlight.replace_torch_jit()

import schnetpack  # noqa: E402
from mace import modules as mace  # noqa: E402
from schnetpack import properties  # noqa: E402

# isort: split
# MACE's own release of e3nn imports only after MACE.
from e3nn import o3  # noqa: E402

TITLE = "MACE and SchNetPack"
TARGET = 1.0
RELATIVE = 1e-4
CUTOFF = 4.0
ELEMENTS = [1, 8]
SIZES = (3, 5)


def molecule(atoms):
    """Positions, each atom's place in ELEMENTS, and every pair of atoms."""
    pairs = (1 - torch.eye(atoms)).nonzero().T.contiguous()
    return torch.rand(atoms, 3) * 2 + torch.arange(atoms)[:, None] / 2, torch.arange(atoms) % 2, pairs


class WithGrad(nn.Module):
    """The harness turns grad off, and forces need it."""

    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model.eval(), options

    def forward(self, inputs):
        with torch.enable_grad():
            return self.model(inputs, **self.options)


def mace_inputs(atoms):
    positions, kinds, pairs = molecule(atoms)
    return {
        "positions": positions,
        "node_attrs": nn.functional.one_hot(kinds, len(ELEMENTS)).float(),
        "edge_index": pairs,
        "shifts": torch.zeros(pairs.shape[1], 3),
        "unit_shifts": torch.zeros(pairs.shape[1], 3),
        "cell": torch.eye(3) * 20,
        "batch": torch.zeros(atoms, dtype=torch.int64),
        "ptr": torch.tensor([0, atoms]),
    }


def build_mace(cls, settings, **options):
    model = cls(
        r_max=CUTOFF,
        num_bessel=4,
        num_polynomial_cutoff=5,
        max_ell=2,
        interaction_cls=mace.RealAgnosticResidualInteractionBlock,
        interaction_cls_first=mace.RealAgnosticInteractionBlock,
        num_interactions=2,
        num_elements=len(ELEMENTS),
        hidden_irreps=o3.Irreps("4x0e + 4x1o"),
        MLP_irreps=o3.Irreps("4x0e"),
        atomic_energies=np.array([-0.5, -2.0]),
        avg_num_neighbors=3.0,
        atomic_numbers=ELEMENTS,
        correlation=2,
        gate=nn.functional.silu,
        radial_MLP=[8],
        **settings,
    )
    return WithGrad(model, **options), [(mace_inputs(atoms),) for atoms in SIZES]


def schnetpack_inputs(atoms):
    positions, kinds, pairs = molecule(atoms)
    return {
        properties.R: positions,
        properties.Z: torch.tensor(ELEMENTS)[kinds],
        properties.idx_i: pairs[0],
        properties.idx_j: pairs[1],
        properties.offsets: torch.zeros(pairs.shape[1], 3),
        properties.cell: torch.eye(3)[None] * 20,
        properties.idx_m: torch.zeros(atoms, dtype=torch.int64),
        properties.n_atoms: torch.tensor([atoms]),
    }


def build_schnetpack(name, stress=False, **settings):
    parts = schnetpack.atomistic
    representation = getattr(schnetpack.representation, name)(
        n_atom_basis=8,
        n_interactions=2,
        radial_basis=schnetpack.nn.GaussianRBF(6, CUTOFF),
        cutoff_fn=schnetpack.nn.CosineCutoff(CUTOFF),
        **settings,
    )
    model = schnetpack.model.NeuralNetworkPotential(
        representation,
        input_modules=[*([parts.Strain()] if stress else []), parts.PairwiseDistances()],
        output_modules=[parts.Atomwise(8, output_key="energy"), parts.Forces(calc_stress=stress)],
    )
    return WithGrad(model), [(schnetpack_inputs(atoms),) for atoms in SIZES]


def entries():
    scaled = {"atomic_inter_scale": 1.5, "atomic_inter_shift": 0.1, "pair_repulsion": True}
    yield "MACE-energy", functools.partial(build_mace, mace.MACE, {}, compute_force=False)
    yield "MACE-forces", functools.partial(build_mace, mace.MACE, {})
    yield "MACE-hessian", functools.partial(build_mace, mace.MACE, {}, compute_hessian=True)
    yield (
        "ScaleShiftMACE-stress",
        functools.partial(build_mace, mace.ScaleShiftMACE, scaled, compute_stress=True),
    )
    yield (
        "ScaleShiftMACE-hessian",
        functools.partial(build_mace, mace.ScaleShiftMACE, scaled, compute_hessian=True),
    )
    yield "SchNet", functools.partial(build_schnetpack, "SchNet")
    yield "PaiNN-stress", functools.partial(build_schnetpack, "PaiNN", stress=True)
    yield "SO3net", functools.partial(build_schnetpack, "SO3net", lmax=1)
