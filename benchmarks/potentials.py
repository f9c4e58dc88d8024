"""Unmodified MACE and NequIP models with random weights, and periodic boxes of atoms for them.

Each library is imported only when its model is built.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.jit import _fuser

CUTOFF = 5.0
NEIGHBOURS = 45
ELEMENTS = {"H": 1, "C": 6, "N": 7, "O": 8}


class Box(NamedTuple):
    positions: Tensor
    #: Each atom's place in ELEMENTS.
    kinds: Tensor
    cell: Tensor
    #: [2, edges], sorted by the first row, as neighbour lists come.
    pairs: Tensor
    #: The cell in which the second atom of each pair lies.
    images: Tensor


def periodic_box(atoms: int = 256, dtype: torch.dtype = torch.float32, seed: int = 0) -> Box:
    """A shaken lattice with vacancies, so that no two atoms are very close."""
    generator = torch.Generator().manual_seed(seed)
    side = (atoms * 4 / 3 * math.pi * CUTOFF**3 / (NEIGHBOURS + 1)) ** (1 / 3)
    across = math.ceil(atoms ** (1 / 3))
    line = torch.arange(across, dtype=torch.float64)
    sites = torch.cartesian_prod(line, line, line)
    sites = sites[torch.randperm(len(sites), generator=generator)[:atoms].sort().values]
    positions = (sites + 0.5 * torch.rand(atoms, 3, generator=generator, dtype=torch.float64)) * side / across
    reach = math.ceil(CUTOFF / side)
    edges = []
    for image in itertools.product(range(-reach, reach + 1), repeat=3):
        shift = torch.tensor(image)
        near = torch.cdist(positions, positions + shift * side) < CUTOFF
        found = (near if any(image) else near.fill_diagonal_(False)).nonzero()
        edges.append(torch.cat([found, shift.expand(len(found), 3)], 1))
    table = torch.cat(edges)
    table = table[(table[:, 0] * atoms + table[:, 1]).argsort(stable=True)]
    return Box(
        positions.to(dtype),
        torch.randint(len(ELEMENTS), (atoms,), generator=generator),
        torch.eye(3, dtype=dtype) * side,
        table[:, :2].T.contiguous(),
        table[:, 2:].to(dtype).contiguous(),
    )


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def mace_model(dtype: torch.dtype = torch.float32, channels: int = 128) -> nn.Module:
    """Call it as `model(mace_inputs(), compute_stress=True)`. It writes to the dict that it is given."""
    from mace import modules

    # isort: split
    from e3nn import o3

    torch.manual_seed(0)
    with default_dtype(dtype):
        model: nn.Module = modules.ScaleShiftMACE(
            atomic_inter_scale=1.5,
            atomic_inter_shift=0.1,
            r_max=CUTOFF,
            num_bessel=8,
            num_polynomial_cutoff=5,
            max_ell=3,
            interaction_cls=modules.RealAgnosticResidualInteractionBlock,
            interaction_cls_first=modules.RealAgnosticInteractionBlock,
            num_interactions=2,
            num_elements=len(ELEMENTS),
            hidden_irreps=o3.Irreps(f"{channels}x0e + {channels}x1o"),
            MLP_irreps=o3.Irreps("16x0e"),
            atomic_energies=-torch.arange(1.0, len(ELEMENTS) + 1).numpy(),
            avg_num_neighbors=float(NEIGHBOURS),
            atomic_numbers=list(ELEMENTS.values()),
            correlation=3,
            gate=nn.functional.silu,
            radial_MLP=[64, 64, 64],
        )
    return model.eval()


def mace_inputs(atoms: int = 256, dtype: torch.dtype = torch.float32, seed: int = 0) -> dict[str, Tensor]:
    box = periodic_box(atoms, dtype, seed)
    return {
        "positions": box.positions,
        "node_attrs": nn.functional.one_hot(box.kinds, len(ELEMENTS)).to(dtype),
        "edge_index": box.pairs,
        "shifts": box.images @ box.cell,
        "unit_shifts": box.images,
        "cell": box.cell,
        "batch": torch.zeros(atoms, dtype=torch.int64),
        "ptr": torch.tensor([0, atoms]),
    }


def nequip_model(dtype: torch.dtype = torch.float32, channels: int = 32) -> nn.Module:
    """Call it as `model(nequip_inputs())`."""
    from nequip.model import NequIPGNNModel
    from nequip.utils.global_state import set_global_state

    # Newer versions of torch have dropped the public name.
    vars(torch.jit).setdefault("set_fusion_strategy", _fuser.set_fusion_strategy)
    # NequIP's global state makes float64 the default.
    with default_dtype(torch.float64):
        set_global_state()
        model: nn.Module = NequIPGNNModel(
            seed=0,
            model_dtype=str(dtype).removeprefix("torch."),
            type_names=list(ELEMENTS),
            r_max=CUTOFF,
            num_layers=4,
            l_max=2,
            parity=False,
            num_features=channels,
            radial_mlp_depth=2,
            radial_mlp_width=64,
            avg_num_neighbors=float(NEIGHBOURS),
            per_type_energy_scales=1.5,
            per_type_energy_shifts={name: -float(number) for name, number in ELEMENTS.items()},
        )
    return model.eval()


def nequip_inputs(atoms: int = 256, dtype: torch.dtype = torch.float64, seed: int = 0) -> dict[str, Tensor]:
    """NequIP takes its geometry in float64, whatever the model's dtype is."""
    box = periodic_box(atoms, dtype, seed)
    return {
        "pos": box.positions,
        "atom_types": box.kinds,
        "edge_index": box.pairs,
        "edge_cell_shift": box.images,
        "cell": box.cell[None],
    }


class Mace(nn.Module):
    """Energy, forces and stress from the values of `mace_inputs`, which are left as they were."""

    def __init__(self, dtype: torch.dtype = torch.float32, channels: int = 128) -> None:
        super().__init__()
        self.model = mace_model(dtype, channels)
        self.eval()

    def forward(
        self,
        positions: Tensor,
        node_attrs: Tensor,
        edge_index: Tensor,
        shifts: Tensor,
        unit_shifts: Tensor,
        cell: Tensor,
        batch: Tensor,
        ptr: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        data = {
            "positions": positions.detach(),
            "node_attrs": node_attrs,
            "edge_index": edge_index,
            "shifts": shifts,
            "unit_shifts": unit_shifts,
            "cell": cell,
            "batch": batch,
            "ptr": ptr,
        }
        results = self.model(data, compute_stress=True)
        energy, forces, stress = results["energy"], results["forces"], results["stress"]
        assert energy is not None and forces is not None and stress is not None
        return energy.detach(), forces.detach(), stress.detach()


class Nequip(nn.Module):
    """The same from the values of `nequip_inputs`."""

    def __init__(self, dtype: torch.dtype = torch.float32, channels: int = 32) -> None:
        super().__init__()
        self.model = nequip_model(dtype, channels)
        self.eval()

    def forward(
        self, pos: Tensor, atom_types: Tensor, edge_index: Tensor, edge_cell_shift: Tensor, cell: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        data = {
            "pos": pos.detach(),
            "atom_types": atom_types,
            "edge_index": edge_index,
            "edge_cell_shift": edge_cell_shift,
            "cell": cell,
        }
        results = self.model(data)
        return results["total_energy"].detach(), results["forces"].detach(), results["stress"].detach()


#: For each library: the module that takes tensors, and what makes them.
POTENTIALS: dict[str, tuple[Callable[..., nn.Module], Callable[..., dict[str, Tensor]]]] = {
    "mace": (Mace, mace_inputs),
    "nequip": (Nequip, nequip_inputs),
}
