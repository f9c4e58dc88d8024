"""`make test-lammps`: runs of 1,000 steps, and docs/lammps.md with MACE and NequIP. It prints the errors."""

import os
import re
import sys

import pytest
import torch

import rushlight
from integrations.trained_models import SYSTEM
from lammps_runs import (
    CUTOFF,
    ELEMENTS,
    Case,
    Lammps,
    MessagePassing,
    crystal,
    energy_error,
    in_eager,
)
from programs import ROOT, run

PAGE = (ROOT / "docs/lammps.md").read_text()
STEPS = 1000


@pytest.fixture(scope="module")
def lammps(tmp_path_factory):
    return Lammps(tmp_path_factory.mktemp("plugin"))


def check(title, state, expected, tolerance):
    """`expected` has some of a state's fields."""
    errors = {
        name: (getattr(state, name) - one).abs().max() / one.abs().max() for name, one in expected.items()
    }
    print(f"{title}:", ", ".join(f"{name} {error:.0e}" for name, error in errors.items()))
    assert all(error < tolerance for error in errors.values())


def check_conservation(title, outcome):
    total = outcome.history.sum(1)
    spread = (total.max() - total.min()) / len(outcome.system.types)
    print(f"{title}: the total energy stays within {spread:.1e} eV an atom,", end=" ")
    print(f"{energy_error(outcome.history):.1e} of the potential energy's range")
    assert len(total) == STEPS and energy_error(outcome.history) < 2e-3


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("file", ["model.so", "model.rush"])
def test_a_thousand_steps(lammps, tmp_path, file, dtype):
    model, system = MessagePassing(layers=3).to(dtype), crystal(16, 4, 4, tilt=0.1)
    rushlight.to_lammps(model, tmp_path / file, cutoff=CUTOFF, elements=ELEMENTS)
    print(f"\n{file}, {dtype}")
    tolerance = 1e-11 if dtype == torch.float64 else 2e-5
    for ranks in (1, 2):
        outcome = lammps.simulate(tmp_path, {"run": Case(system, file, steps=STEPS)}, ranks)["run"]
        check_conservation(f"{ranks} ranks", outcome)
        check("  against eager", outcome.state, in_eager(model, outcome.system)._asdict(), tolerance)
    for ranks in (1, 4):
        again = lammps.simulate(tmp_path, {"last": Case(outcome.system, file)}, ranks)["last"]
        check(f"  against {ranks} ranks", outcome.state, again.state._asdict(), tolerance)


def test_the_energys_error_is_the_integrators(lammps, tmp_path):
    """That falls with the square of the step, and one from wrong forces would not."""
    rushlight.to_lammps(MessagePassing(3).double(), tmp_path / "model.so", cutoff=CUTOFF, elements=ELEMENTS)
    case = Case(crystal(16, 2, 2), "model.so", steps=STEPS)
    cases = {"whole": case, "half": case._replace(after="timestep 0.0005", steps=2 * STEPS)}
    whole, half = (energy_error(one.history) for one in lammps.simulate(tmp_path, cases, 2).values())
    print(f"\nhalf the step gives {half / whole:.3f} of the error")
    assert half / whole == pytest.approx(0.25, abs=0.02)


def snippet_after(heading, language):
    return re.search(rf"(?s)\n#+ {heading}\n.*?```{language}\n(.*?)```", PAGE)[1]


def run_python(folder, *arguments):
    result = run(
        sys.executable, *arguments, cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    )
    assert result.returncode == 0 and "jumps by" not in result.stderr, result.stderr


@pytest.mark.parametrize(("library", "tolerance"), [("MACE", 1e-10), ("NequIP", 2e-5)])
def test_the_manual(lammps, tmp_path, library, tolerance):
    run_python(tmp_path, ROOT / "tests/integrations/trained_models.py", library.lower())
    export = snippet_after(library, "python")
    (tmp_path / "export.py").write_text(export + export.splitlines()[-1].replace(".so", ".rush"))
    run_python(tmp_path, "export.py")
    expected = torch.load(tmp_path / "expected.pt")

    for file in ("model.so", "model.rush"):
        print(f"\n{library}, {file}")
        cases = {"start": Case(SYSTEM, file)}
        one, two = (
            lammps.simulate(tmp_path, cases, ranks, RUSHLIGHT_NATIVE="always")["start"] for ranks in (1, 2)
        )
        check("against the library", one.state, expected, tolerance)
        check("2 ranks against 1", two.state, one.state._asdict(), tolerance)
        cases = {"run": Case(SYSTEM, file, after="timestep 0.0005", steps=STEPS)}
        check_conservation("1 rank", lammps.simulate(tmp_path, cases, RUSHLIGHT_NATIVE="always")["run"])

    (tmp_path / "plugin").symlink_to(lammps.plugin.parent)
    (tmp_path / "box.data").write_text(SYSTEM.data_file())
    result = lammps.execute(tmp_path, snippet_after("Run", "text"), ranks=2)
    assert result.returncode == 0 and f"on 2 procs for {STEPS} steps" in result.stdout, result.stdout
