"""`to_lammps`, with no LAMMPS. tests/integrations runs what it writes."""

import pytest
import torch

import rushlight
from lammps_runs import CUTOFF, ELEMENTS, MessagePassing, crystal
from machine_code import kernels


def export(model, path, **settings):
    return rushlight.to_lammps(model, path, **{"cutoff": CUTOFF, "elements": ELEMENTS, **settings})


def description_of(path):
    files = {}
    rushlight.load(path, extra_files=files)
    return files["potential"].decode()


def towards_neighbours(model, species, edge_index, vectors):
    return model(species, edge_index.flip(0), -vectors)


@pytest.mark.parametrize(
    ("layers", "settings", "expected"),
    [(1, {}, 1), (4, {}, 4), (2, {"layers": 3}, 3), (2, {"energies": towards_neighbours}, 3)],
)
def test_the_reach_is_measured(tmp_path, layers, settings, expected):
    model = MessagePassing(layers)
    export(model, tmp_path / "model.rush", **settings)
    description = description_of(tmp_path / "model.rush")
    assert description == f"cutoff 3.6\nlayers {expected}\nunits metal\nelements H C O\n"
    assert model.training and model.readout.training


def test_one_kernel_serves_any_number_of_edges(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    model = MessagePassing().double()
    export(model, tmp_path / "model.rush")
    loaded = rushlight.load(tmp_path / "model.rush")
    for side in (2, 3, 4, 5):
        system = crystal(side, 2, 2)
        edge_index, shifts = system.edges(CUTOFF)
        vectors = system.positions[edge_index[1]] - system.positions[edge_index[0]] + shifts @ system.cell
        counted = torch.arange(len(system.types)) < 5
        found = loaded(system.types, edge_index, vectors, counted)
        energies = model(system.types, edge_index, vectors.requires_grad_())[:, 0] * counted
        torch.testing.assert_close(found, (energies, *torch.autograd.grad(energies.sum(), vectors)))
    assert [kernel.runs for kernel in kernels(loaded)] == [4]
    assert "Interpreted tensor operations: none" in rushlight.explain(loaded)


def test_a_cutoff_that_is_not_the_models_is_a_warning(tmp_path, recwarn):
    export(MessagePassing(), tmp_path / "model.rush")
    assert not recwarn.list
    with pytest.warns(UserWarning, match="jumps by .* crosses the cutoff of 2.5"):
        export(MessagePassing(), tmp_path / "model.rush", cutoff=2.5)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"path": "model.pt"}, ValueError, "must end in .rush or .so"),
        ({"path": "nowhere/model.so"}, FileNotFoundError, "no folder"),
        ({"target": "aarch64-linux"}, ValueError, "only a .so has a target"),
        ({"cutoff": float("nan")}, ValueError, "positive and finite"),
        ({"units": "eV"}, ValueError, "one of metal, real"),
        ({"elements": "HCO"}, TypeError, "list of names"),
        ({"elements": ["H", "H"]}, ValueError, "each species once"),
        ({"elements": ["H", "O\nlayers 1"]}, ValueError, "could not name"),
        ({"layers": 1}, ValueError, "layers is 1, but .* 2 edges away"),
        ({"energies": lambda m, *x: {"energy": m(*x)}}, TypeError, "gives a dict"),
        ({"energies": lambda m, *x: m(*x).sum()}, ValueError, "one for each atom"),
        ({"energies": lambda m, *x: m(*x).detach()}, ValueError, "no gradient by `vectors`"),
        ({"energies": lambda m, s, i, v: m(s, i, v.detach())}, ValueError, "no gradient by `vectors`"),
        ({"energies": lambda m, *x: m(*x) / 0}, ValueError, "not finite"),
        ({"energies": lambda m, *x: m(*x) + m(*x).mean()}, ValueError, "not local"),
        ({"energies": lambda m, *x: m(*x) / len(x[0])}, ValueError, "not local"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, settings, error, message):
    settings = dict(settings)
    with pytest.raises(error, match=message):
        export(MessagePassing(), tmp_path / settings.pop("path", "model.rush"), **settings)
    assert not list(tmp_path.iterdir())
