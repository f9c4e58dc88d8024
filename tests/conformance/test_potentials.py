"""Interatomic potentials from libraries, unmodified, give eager's energies and forces to a C++ host."""

import os

import pytest
import torch
from torch import nn

import rushlight
from programs import build_host, run

ELEMENTS = ("H", "C", "N", "O")


class Potential(nn.Module):
    @rushlight.export
    def energy_and_forces(self, positions, elements):
        positions = positions.detach().requires_grad_()
        energy = self(positions, elements)
        return energy, -torch.autograd.grad(energy, positions)[0]


class E3nn(Potential):
    def __init__(self):
        super().__init__()
        from e3nn.nn.models.v2106.gate_points_networks import SimpleNetwork

        self.network = SimpleNetwork(
            "4x0e", "0e", max_radius=2.5, num_neighbors=3, num_nodes=5, mul=4, layers=1
        )
        # Some start at zero, which would make every force zero.
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def forward(self, positions, elements):
        kinds = nn.functional.one_hot(elements, len(ELEMENTS)).to(positions.dtype)
        return self.network({"pos": positions, "x": kinds}).sum()


class Ani(Potential):
    def __init__(self):
        super().__init__()
        from torchani.arch import simple_ani

        self.network = simple_ani(
            ELEMENTS, "wb97x-631gd", ensemble_size=2, periodic_table_index=False, self_energies="zero"
        )

    def forward(self, positions, elements):
        return self.network((elements[None], positions[None])).energies.sum()


def molecule(atoms):
    """On a jittered grid, so that no two atoms are very near."""
    grid = torch.cartesian_prod(*[torch.arange(3.0)] * 3)[:atoms]
    return grid * 1.2 + 0.3 * torch.rand(atoms, 3), torch.randint(len(ELEMENTS), (atoms,))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build_host("tests/conformance/potential_host.cpp", tmp_path_factory.mktemp("host"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [E3nn, Ani])
def test_energies_and_forces_from_cpp(make, host, tmp_path, monkeypatch):
    if make is Ani:
        monkeypatch.setenv("TORCHANI_DATA_DIR", str(tmp_path))
    torch.manual_seed(0)
    model = make().eval()
    molecules = [molecule(atoms) for atoms in (5, 2, 12, 27)]
    rushlight.script(model, molecules[0]).save(tmp_path / "model.rush")

    lines = [" ".join(map(str, torch.column_stack(one).flatten().tolist())) for one in molecules]
    environment = {**os.environ, "RUSHLIGHT_NATIVE": "always"}
    result = run(host, tmp_path / "model.rush", input="\n".join(lines), env=environment)
    assert result.returncode == 0, result.stderr
    printed = [torch.tensor([float(word) for word in line.split()]) for line in result.stdout.splitlines()]
    for one, by_host, by_model in zip(molecules, printed[::2], printed[1::2], strict=True):
        energy, forces = model.energy_and_forces(*one)
        scale = forces.abs().max().item()
        assert scale > 0
        for got in (by_host, by_model):
            torch.testing.assert_close(got[0], energy.detach(), rtol=1e-4, atol=1e-4 * scale)
            torch.testing.assert_close(got[1:], forces.flatten(), rtol=1e-4, atol=1e-4 * scale)
