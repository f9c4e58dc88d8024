"""Runs each `case_*` of the files in cases/ against eager, interpreted and as machine code."""

import importlib.util
import sys
from pathlib import Path

import pytest

import rushlight
from oracle import check_built

TAKE_DERIVATIVES = (
    "autodiff.",
    "laplacian_by_hessian_rows",
    "interatomic_potential_with_forces",
    "physics_informed_residual",
)


def find_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"cases_{path.stem}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        for name, build in vars(module).items():
            if name.startswith("case_"):
                yield f"{path.stem}.{name.removeprefix('case_')}", build


CASES = dict(find_cases())
REFUSED = [name for name in CASES if any(part in name for part in TAKE_DERIVATIVES)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSED])
def test_case_matches_eager(name, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    check_built(CASES[name])


@pytest.mark.parametrize("name", REFUSED)
def test_case_that_takes_derivatives_is_refused(name):
    program, calls = CASES[name]()
    with pytest.raises(rushlight.CompileError, match="derivatives"):
        rushlight.script(program, calls[0])
