"""The check of the package's imports sees each way to spell one."""

import runpy

import pytest

from programs import ROOT

problems_in = runpy.run_path(ROOT / "scripts/import_circles.py")["problems_in"]
SOUND = {
    "__init__.py": "from .high.b import f",
    "core.pyi": "",
    "low/__init__.py": "",
    "low/a.py": "from .. import core",
    "high/__init__.py": "",
    "high/b.py": "from ..low import a\nfrom . import c",
    "high/c.py": "import os",
}


def problems(folder, changes):
    for name, text in {**SOUND, **changes}.items():
        path = folder / "pack" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return list(problems_in(folder / "pack", ["core", "low", "high", "__init__"]))


def test_a_sound_package(tmp_path):
    assert problems(tmp_path, {}) == []


@pytest.mark.parametrize(
    "text",
    [
        "from . import b",
        "import pack.high.b",
        "from pack.high.b import f",
        "def g():\n    from .b import f",
        "if TYPE_CHECKING:\n    from ..high.b import f",
        "importlib.import_module('pack.high.b')",
        "importlib.import_module(name)",
    ],
)
def test_a_circle(tmp_path, text):
    (problem,) = problems(tmp_path, {"high/c.py": text})
    assert "a circle" in problem and "pack.high.c -> pack.high.b" in problem


def test_an_import_from_above(tmp_path):
    found = problems(tmp_path, {"low/a.py": "from ..high import c"})
    assert "pack.low.a imports pack.high.c, which is in a higher layer" in found


def test_a_circle_through_the_init_of_a_package_on_the_way(tmp_path):
    inner = {"high/inner/__init__.py": "from .. import c", "high/inner/d.py": ""}
    (problem,) = problems(tmp_path, {**inner, "high/c.py": "from .inner import d"})
    assert "pack.high.c -> pack.high.inner" in problem


def test_a_loose_file(tmp_path):
    assert problems(tmp_path, {"loose.py": ""}) == ["pack.loose is in no layer"]
