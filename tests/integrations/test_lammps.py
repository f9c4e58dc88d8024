"""pair_style rushlight against eager. `long_lammps.py` has the long runs, and MACE and NequIP."""

import copy
import shutil
import subprocess
from dataclasses import replace

import pytest
import torch

import rushlight
from lammps_runs import (
    CUTOFF,
    ELEMENTS,
    Case,
    Lammps,
    MessagePassing,
    System,
    assert_same,
    crystal,
    energy_error,
    in_eager,
)

KILOCALORIES_PER_MOLE = 23.060547830619
#: Long enough that a rank does not see all of it.
BAR = crystal(14, 2, 2)
#: Tiles need a box that is wider than the ghost cutoff.
BLOCK = crystal(7, 6, 6)
SMALL = crystal(2, 2, 2)


def cluster(*positions):
    """In a corner of a large box."""
    positions, cell = torch.tensor(positions, dtype=torch.float64), 50 * torch.eye(3, dtype=torch.float64)
    return System(positions, torch.arange(len(positions)) % 2, cell, is_periodic=False)


SYSTEMS = {
    "bar": BAR,
    "triclinic": crystal(9, 3, 2, tilt=0.3),
    "own_images": crystal(1, 1, 1, tilt=0.2),
    "empty_rank": cluster([1, 1, 1], [2.5, 1, 2], [2, 3, 1], [4, 4, 2]),
    "lone_atoms": cluster([1, 1, 1], [49, 49, 49]),
    "pair_across_ranks": cluster([24.2, 24.4, 24.6], [25.2, 25.4, 25.6]),
}


@pytest.fixture(scope="module")
def lammps(tmp_path_factory):
    options = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-Werror -D_GLIBCXX_ASSERTIONS"]
    return Lammps(tmp_path_factory.mktemp("plugin"), *options)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return MessagePassing(layers=3).double()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("runs")
    settings = {"cutoff": CUTOFF, "elements": ELEMENTS}
    rushlight.to_lammps(model, folder / "model.so", **settings)
    rushlight.to_lammps(model, folder / "model.rush", **settings)
    rushlight.to_lammps(copy.deepcopy(model).float(), folder / "single.rush", units="real", **settings)
    return folder


@pytest.fixture(scope="module")
def outcomes(lammps, folder):
    """For one rank and for two."""
    hybrid = (
        "pair_style hybrid{} rushlight lj/cut 5\npair_coeff * * rushlight model.so O {}\npair_coeff {} lj/cut"
    )
    cases = {
        f"{name}_{kind}": Case(system, f"model.{kind}", "processors * 1 1")
        for name, system in SYSTEMS.items()
        for kind in ("so", "rush")
    }
    cases |= {f"moving_{kind}": Case(BAR, f"model.{kind}", steps=100) for kind in ("so", "rush")}
    cases |= {
        "to_real": Case(SMALL, "model.so", units="real"),
        "single_to_metal": Case(BAR, "single.rush"),
        "tiled": Case(BLOCK, "model.so", "comm_style tiled", "balance 0.9 rcb"),
        "excluded": Case(BAR, "model.so", after="group few id 5:30\nneigh_modify exclude group few all"),
        "pairs": Case(BAR, None, pair="pair_style lj/cut 5\npair_coeff * * 0.1 2"),
        "overlay": Case(BAR, None, pair=hybrid.format("/overlay", "H", "* *") + " 0.1 2"),
        "hybrid": Case(BAR, None, pair=hybrid.format("", "NULL", "* 2") + " 0 2"),
    }
    return {ranks: lammps.simulate(folder, cases, ranks, RUSHLIGHT_NATIVE="always") for ranks in (1, 2)}


@pytest.mark.parametrize("name", SYSTEMS)
def test_energies_forces_and_virials_are_eagers(outcomes, model, name):
    expected = in_eager(model, SYSTEMS[name])
    for found in outcomes.values():
        assert_same(found[f"{name}_so"].state, expected)
        assert_same(found[f"{name}_rush"].state, expected)


@pytest.mark.parametrize("name", ["moving_so", "moving_rush"])
def test_a_run_conserves_energy_on_one_rank_and_on_two(outcomes, model, name):
    one, two = outcomes[1][name], outcomes[2][name]
    assert (one.system.positions - BAR.positions).abs().max() > 0.5, "the lists were never built again"
    assert energy_error(one.history) < 2e-3
    assert_same(one.state, in_eager(model, one.system))
    assert_same(two.state, one.state, 1e-9)


def test_units_are_converted(outcomes, model):
    for found in outcomes.values():
        assert_same(found["to_real"].state, in_eager(model, SMALL) * KILOCALORIES_PER_MOLE)
        assert_same(found["single_to_metal"].state * KILOCALORIES_PER_MOLE, in_eager(model, BAR), 2e-5)


def test_a_tiled_decomposition(outcomes, model):
    assert_same(outcomes[2]["tiled"].state, in_eager(model, BLOCK))


def test_excluded_pairs_have_no_edge(outcomes, model):
    is_free = (torch.arange(len(BAR.types)) < 4) | (torch.arange(len(BAR.types)) >= 30)
    for found in outcomes.values():
        assert_same(found["excluded"].state, in_eager(model, BAR, keep=lambda i, j: is_free[i] & is_free[j]))


def test_hybrid_styles(outcomes, model):
    is_seen = BAR.types == 0
    part = in_eager(model, replace(BAR, positions=BAR.positions[is_seen], types=BAR.types[is_seen]))
    for found in outcomes.values():
        assert_same(found["overlay"].state, in_eager(model, BAR) + found["pairs"].state)
        state = found["hybrid"].state
        seen = {name: getattr(state, name)[is_seen] for name in ("energies", "forces", "virials")}
        assert_same(state._replace(**seen), part)
        assert not state.forces[~is_seen].any()


def test_a_library_needs_no_libtorch_and_takes_threads(lammps, folder, model, tmp_path):
    alone = copy.copy(lammps)
    alone.plugin = shutil.copy(lammps.plugin, tmp_path)
    needed = subprocess.run(["ldd", alone.plugin, folder / "model.so"], capture_output=True, text=True).stdout
    assert "libc.so" in needed and "libtorch" not in needed and "librushlight" not in needed
    cases = {"threads": Case(BLOCK, "model.so")}
    one, two = (alone.simulate(folder, cases, OMP_NUM_THREADS=count)["threads"] for count in "12")
    assert one.state.forces.any() and one.state.forces.equal(two.state.forces)
    assert "rushlight in CMAKE_PREFIX_PATH" in alone.error_of(folder, Case(SMALL, "model.rush"))


OVERLAPPING = cluster([1, 1, 1], [1, 1, 1], [30, 30, 30])
REFUSED = {
    "cannot load nowhere.rush: No such file": Case(SMALL, "nowhere.rush"),
    "no element Xe in the model, only H C O": Case(replace(SMALL, elements=["O", "Xe"]), "model.so"),
    "for each of the 2 atom types": Case(SMALL, None, pair="pair_style rushlight\npair_coeff * * model.so O"),
    "takes no arguments": Case(SMALL, None, pair="pair_style rushlight model.so"),
    "requires newton pair on": Case(SMALL, "model.so", "newton off"),
    "requires comm_modify mode single": Case(
        SMALL, "model.so", after="neighbor 1 multi\ncomm_modify mode multi"
    ),
    "cannot convert the model's metal units to lj": Case(SMALL, "model.so", units="lj"),
    "step 0: the energy of atom 1 is not finite. The closest atoms are 1 and 2": Case(
        OVERLAPPING, "model.so"
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_an_error_that_names_the_cause(lammps, folder, message):
    assert message in lammps.error_of(folder, REFUSED[message])


def test_other_files_are_refused(lammps, folder):
    other = rushlight.script(torch.nn.Linear(2, 2))
    other.save(folder / "other.rush")
    assert "not written by rushlight.to_lammps" in lammps.error_of(folder, Case(SMALL, "other.rush"))
    assert "not written by rushlight.to_lammps" in lammps.error_of(folder, Case(SMALL, lammps.plugin))
    (folder / "cut.so").write_bytes((folder / "model.so").read_bytes()[:9000])
    assert "cannot load cut.so: the library is truncated" in lammps.error_of(folder, Case(SMALL, "cut.so"))
