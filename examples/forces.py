"""Saves a potential that differentiates itself, and gets energies and forces from the file with no Python."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import rushlight

CUTOFF = 2.5


class Potential(nn.Module):
    """Lennard-Jones pairs, and a learnt term in the density around each atom."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Sequential(nn.Linear(1, 16), nn.SiLU(), nn.Linear(16, 1))

    def forward(self, positions: Tensor, atom: Tensor, neighbour: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            positions = positions.detach().requires_grad_()
            distance = (positions[neighbour] - positions[atom]).norm(dim=1)
            density = positions.new_zeros(len(positions)).index_add(0, atom, (1 - distance / CUTOFF) ** 2)
            energy = 2 * (distance**-12 - distance**-6).sum() + self.embedding(density[:, None]).sum()
            (gradient,) = torch.autograd.grad(energy, positions)
        return energy.detach(), -gradient


def crystal(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """A shaken cube of atoms, and each ordered pair of them within the cutoff."""
    sites = 1.1 * torch.arange(side, dtype=torch.float64)
    positions = torch.cartesian_prod(sites, sites, sites) + 0.03 * torch.randn(side**3, 3)
    atom, neighbour = (torch.cdist(positions, positions) < CUTOFF).fill_diagonal_(False).nonzero().T
    return positions, atom.contiguous(), neighbour.contiguous()


def main() -> None:
    torch.manual_seed(0)
    potential = Potential().double()
    runner = shutil.which("rushlight-run") or Path(sysconfig.get_path("scripts"), "rushlight-run")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rushlight.save(rushlight.script(potential, crystal(2)), folder / "potential.rush")
        for side in (3, 6):
            system = crystal(side)
            files = ["positions.npy", "atom.npy", "neighbour.npy"]
            for file, tensor in zip(files, system, strict=True):
                np.save(folder / file, tensor.numpy())
            subprocess.run([runner, "potential.rush", *files, "-o", "out"], cwd=folder, check=True)
            energy, forces = (torch.from_numpy(np.load(folder / "out" / f"{i}.npy")) for i in range(2))
            torch.testing.assert_close((energy, forces), potential(*system))
            print(
                f"{side**3} atoms: energy {energy:.6f}, largest force {forces.abs().max():.6f}, as in eager"
            )


if __name__ == "__main__":
    main()
