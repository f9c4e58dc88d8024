"""Runs LAMMPS with the plug-in, and computes in eager what it should give."""

import itertools
import os
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import rushlight
from programs import ROOT, run

#: These choose another LAMMPS than the installed one: its `lmp`, and the folder of its headers.
LMP, HEADERS = os.environ.get("RUSHLIGHT_TEST_LMP"), os.environ.get("RUSHLIGHT_TEST_LAMMPS_HEADERS")
#: Open MPI as root, with more ranks than cores, and with no network but the loopback.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl": "self,vader",
}
#: LAMMPS's own factors from energy over volume to pressure.
PRESSURES = {"metal": 1.6021765e6, "real": 68568.415}
#: xx, yy, zz, xy, xz and yz.
SIX = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])
CUTOFF = 3.6
ELEMENTS = ["H", "C", "O"]


class MessagePassing(nn.Module):
    """Springy pairs, and layers whose messages depend on angles."""

    def __init__(self, layers=2, width=8):
        super().__init__()
        self.embedding = nn.Embedding(len(ELEMENTS), width)
        self.filters = nn.ModuleList(nn.Linear(4, width) for _ in range(layers))
        self.mixes = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(layers))
        self.readout = nn.Linear(width, 1)
        self.register_buffer("centres", torch.linspace(1, CUTOFF, 4))

    def forward(self, species, edge_index, vectors):
        centre, neighbour = edge_index[0], edge_index[1]
        distance = vectors.norm(dim=1, keepdim=True)
        envelope = (1 - (distance / CUTOFF) ** 2) ** 3
        basis = torch.exp(-((distance - self.centres) ** 2))
        directions = torch.cat([torch.ones_like(distance), vectors / distance], dim=1)
        features = self.embedding(species)
        for radial, mix in zip(self.filters, self.mixes, strict=True):
            messages = (radial(basis) * envelope * features[neighbour])[:, None] * directions[:, :, None]
            sums = features.new_zeros(len(species), 4, features.shape[1]).index_add(0, centre, messages)
            features = features + mix(torch.cat([sums[:, 0], sums[:, 1:].square().sum(1)], dim=1)).tanh()
        return self.readout(features).index_add(0, centre, 4 * envelope / distance**2)


@dataclass
class System:
    positions: torch.Tensor
    #: LAMMPS's types, less 1.
    types: torch.Tensor
    #: Its rows are the box's edges, and it is lower triangular.
    cell: torch.Tensor
    is_periodic: bool = True
    #: For each type. They are not in the model's order.
    elements: list = field(default_factory=lambda: ["O", "H"])

    def data_file(self):
        (x, _, _), (xy, y, _), (xz, yz, z) = self.cell.tolist()
        lines = ["", f"{len(self.types)} atoms", f"{len(self.elements)} atom types"]
        lines += [f"0 {x!r} xlo xhi", f"0 {y!r} ylo yhi", f"0 {z!r} zlo zhi"]
        lines += [f"{xy!r} {xz!r} {yz!r} xy xz yz"] if xy or xz or yz else []
        lines += ["", "Atoms", ""]
        for i, (kind, position) in enumerate(zip(self.types.tolist(), self.positions.tolist(), strict=True)):
            lines.append(" ".join(map(repr, [i + 1, kind + 1, *position])))
        return "\n".join(lines) + "\n"

    def edges(self, cutoff):
        """The centres and neighbours, and by how many cells each neighbour is moved."""
        reach = (cutoff * self.cell.inverse().norm(dim=0)).ceil().int() + 1
        ranges = [range(-most, most + 1) for most in (reach * self.is_periodic).tolist()]
        shifts = torch.tensor(list(itertools.product(*ranges)), dtype=torch.float64)
        images = self.positions + (shifts @ self.cell)[:, None]
        distances = torch.cdist(self.positions[None], images, compute_mode="donot_use_mm_for_euclid_dist")
        shift, centre, neighbour = ((distances > 0) & (distances < cutoff)).nonzero().T
        return torch.stack([centre, neighbour]), shifts[shift]

    def species(self, elements):
        return torch.tensor([elements.index(self.elements[kind]) for kind in self.types])


def crystal(*counts, tilt=0.0, spacing=2.2):
    """A shaken cubic lattice of two types."""
    random = torch.Generator().manual_seed(1)
    sizes = torch.tensor(counts, dtype=torch.float64)
    cell = torch.diag(sizes * spacing)
    cell[1, 0], cell[2, 0], cell[2, 1] = tilt * cell[0, 0], -tilt / 2 * cell[0, 0], tilt / 3 * cell[1, 1]
    sites = torch.cartesian_prod(*(torch.arange(count) for count in counts))
    shaken = sites + 0.4 + 0.2 * torch.rand(sites.shape, dtype=torch.float64, generator=random)
    return System(shaken / sizes @ cell, torch.randint(2, (len(sites),), generator=random), cell)


class State(NamedTuple):
    energy: torch.Tensor
    energies: torch.Tensor
    forces: torch.Tensor
    #: The pressure times the volume, less the kinetic part, as an energy.
    virial: torch.Tensor
    virials: torch.Tensor

    def __mul__(self, factor):
        return State(*(one * factor for one in self))

    def __add__(self, other):
        return State(*(a + b for a, b in zip(self, other, strict=True)))


def in_eager(model, system, cutoff=CUTOFF, keep=None):
    """Differentiates by the positions and by a strain. `keep` chooses among the edges."""
    edge_index, shifts = system.edges(cutoff)
    if keep:
        kept = keep(*edge_index)
        edge_index, shifts = edge_index[:, kept], shifts[kept]
    positions = system.positions.clone().requires_grad_()
    strain = torch.eye(3, dtype=torch.float64, requires_grad=True)
    vectors = (positions[edge_index[1]] - positions[edge_index[0]] + shifts @ system.cell) @ strain
    dtype = next(model.parameters()).dtype
    energies = model(system.species(ELEMENTS), edge_index, vectors.to(dtype)).flatten().double()
    by_positions, by_strain, by_vectors = torch.autograd.grad(energies.sum(), [positions, strain, vectors])
    outer = -vectors.detach()[:, :, None] * by_vectors[:, None]
    halves = (outer + outer.mT)[:, *SIX] / 4
    virials = halves.new_zeros(len(positions), 6).index_add(0, edge_index.flatten(), halves.repeat(2, 1))
    return State(energies.detach().sum(), energies.detach(), -by_positions, -by_strain[SIX], virials)


class Case(NamedTuple):
    system: System
    model: object
    #: Commands for before the box is made, and for after `pair_coeff`.
    before: str = ""
    after: str = ""
    units: str = "metal"
    #: In place of `pair_style` and `pair_coeff`.
    pair: str | None = None
    steps: int = 0


class Outcome(NamedTuple):
    #: At the last step.
    system: System
    state: State
    #: The potential and the kinetic energy at each step.
    history: torch.Tensor


class Lammps:
    """Builds the plug-in in `folder`."""

    def __init__(self, folder, *options):
        self.plugin, self.program = folder / "rushlightplugin.so", LMP or folder / "lmp-plugins"
        self.mpirun = Path(LMP).with_name("mpirun") if LMP else "mpirun"
        configure = ["-S", ROOT / "integrations/lammps", "-B", folder, "-GNinja", *options]
        configure += [
            f"-DCMAKE_PREFIX_PATH={rushlight.cmake_prefix_path}",
            f"-DLAMMPS_HEADERS={HEADERS or ''}",
        ]
        for arguments in (configure, ["--build", folder]):
            result = run("cmake", *arguments)
            assert result.returncode == 0, result.stdout + result.stderr

    def execute(self, folder, script, ranks=1, **environment):
        (folder / "in.test").write_text(script)
        launcher = [self.mpirun, "-np", str(ranks)] if ranks > 1 else []
        environment = {**os.environ, **MPI_SETTINGS, "OMP_NUM_THREADS": "1", **environment}
        command = [*launcher, self.program, "-in", "in.test", "-log", "none", "-nocite"]
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900
        )

    def script(self, folder, name, case):
        (folder / f"{name}.data").write_text(case.system.data_file())
        pair = f'pair_style rushlight\npair_coeff * * "{case.model}" {" ".join(case.system.elements)}'
        virial = " ".join(f"$(c_virial[{k}]*vol:%.17g)" for k in range(1, 7))
        return f"""
            clear
            plugin load {self.plugin}
            units {case.units}
            boundary {"p p p" if case.system.is_periodic else "f f f"}
            {case.before}
            read_data {name}.data
            mass * 12
            neighbor 0.5 bin
            neigh_modify delay 0
            {case.pair or pair}
            compute energies all pe/atom
            compute virials all stress/atom NULL virial
            compute virial all pressure NULL virial
            thermo_style custom step temp pe c_virial[1]
            dump last all custom {case.steps or 1} {name}.dump id x y z fx fy fz c_energies c_virials[*]
            dump_modify last sort id format float %.17g
            {"velocity all create 600 1 loop geom" if case.steps else ""}
            fix move all nve
            fix history all print 1 "$(pe:%.17g) $(ke:%.17g)" file {name}.history screen no
            {case.after}
            run {case.steps}
            print "$(pe:%.17g) {virial}" file {name}.totals screen no
        """

    def simulate(self, folder, cases, ranks=1, **environment):
        """Runs a dict of cases in one process, and gives their outcomes."""
        script = "".join(self.script(folder, name, case) for name, case in cases.items())
        result = self.execute(folder, script + "clear\n", ranks, **environment)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr
        return {name: read_outcome(folder / name, case) for name, case in cases.items()}

    def error_of(self, folder, case, ranks=1):
        result = self.execute(folder, self.script(folder, "failing", case), ranks)
        errors = [line for line in result.stdout.splitlines() if line.startswith("ERROR")]
        assert result.returncode == 1 and errors, result.stdout + result.stderr
        return errors[0]


def read_outcome(stem, case):
    def table(suffix, rows):
        return torch.from_numpy(
            np.loadtxt(stem.with_suffix(suffix).read_text().splitlines()[-rows:], ndmin=2)
        )

    atoms, (totals,) = table(".dump", len(case.system.types)), table(".totals", 1)
    pressure = PRESSURES[case.units]
    state = State(totals[0], atoms[:, 7], atoms[:, 4:7], totals[1:] / pressure, -atoms[:, 8:] / pressure)
    history = table(".history", case.steps) if case.steps else torch.empty(0, 2)
    return Outcome(replace(case.system, positions=atoms[:, 1:4]), state, history)


def assert_same(state, expected, tolerance=1e-11):
    """Relative to the largest number of each kind."""
    for name, one, other in zip(State._fields, state, expected, strict=True):
        scale = max(float(other.abs().max()), 1e-2)
        torch.testing.assert_close(
            one, other, rtol=0, atol=tolerance * scale, msg=lambda text, name=name: f"{name}: {text}"
        )


def energy_error(history):
    """The range of the total energy, over that of the potential energy."""
    total, potential = history.sum(1), history[:, 0]
    return float((total.max() - total.min()) / (potential.max() - potential.min()))
