"""What the sdist and the wheel hold and require."""

import sys
import tarfile
from pathlib import Path

import torch

import rushlight
from programs import ROOT, run


def backend(hook, folder):
    code = f"import sys, scikit_build_core.build as backend; print(backend.{hook}(sys.argv[1]))"
    result = run(sys.executable, "-c", code, folder, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return folder / result.stdout.splitlines()[-1]


def test_the_sdist_builds_against_any_torch(tmp_path):
    with tarfile.open(backend("build_sdist", tmp_path)) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
        metadata = sdist.extractfile(f"rushlight-{rushlight.__version__}/PKG-INFO").read().decode()
    assert "Requires-Dist: torch>=" in metadata and "Dynamic: Requires-Dist" in metadata
    assert {"cmake/rushlightConfig.cmake.in", "scripts/requirements.py", "src/ir/ops.def"} <= names
    assert not [name for name in names if name.startswith(("build/", ".venv")) or name.endswith(".so")]


def test_the_wheel_requires_the_torch_of_its_build(tmp_path):
    metadata = (backend("prepare_metadata_for_build_wheel", tmp_path) / "METADATA").read_text()
    assert f"Requires-Dist: torch=={torch.__version__.partition('+')[0]}\n" in metadata


def test_the_installation_has_what_hosts_need():
    prefix = Path(rushlight.cmake_prefix_path).parents[1]
    parts = ["include/rushlight/rushlight.h", "include/rushlight/c_api.h", "lib/librushlight_codegen.so"]
    assert [part for part in parts if not (prefix / part).is_file()] == []
