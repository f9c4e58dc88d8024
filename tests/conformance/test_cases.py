"""Runs each `case_*` of the files in cases/ against eager, interpreted and as machine code."""

import importlib.util
import sys
from pathlib import Path

import pytest

from oracle import check_built


def find_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"cases_{path.stem}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        for name, build in vars(module).items():
            if name.startswith("case_"):
                yield f"{path.stem}.{name.removeprefix('case_')}", build


CASES = dict(find_cases())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("name", CASES)
def test_case_matches_eager(name, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    check_built(CASES[name])
