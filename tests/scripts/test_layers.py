"""The check that folders include downwards only."""

import runpy

import pytest

from programs import ROOT

find_problems = runpy.run_path(str(ROOT / "scripts/layers.py"))["find_problems"]
FOLDERS = (
    "rushlight_folder(low)\nrushlight_folder(middle TORCH USES low)\nrushlight_folder(high USES middle)\n"
)


def problems(folder, includes):
    (folder / "CMakeLists.txt").write_text(FOLDERS)
    for name, included in {"low/a.h": "", "middle/a.h": "", "high/a.h": "", **includes}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#include {included}\n")
    return "\n".join(find_problems(folder))


def test_a_folder_may_include_what_those_that_it_uses_use(tmp_path):
    assert not problems(tmp_path, {"high/a.h": '"low/a.h"', "middle/a.h": "<ATen/ATen.h>"})


@pytest.mark.parametrize(
    ("includes", "problem"),
    [
        ({"low/b.cpp": '"middle/a.h"'}, "low/b.cpp includes middle/a.h, but low does not use middle"),
        ({"high/a.h": "<c10/core/Device.h>"}, "high does not use TORCH"),
        ({"stray/a.h": ""}, "stray/a.h is in no folder"),
        ({"low/a.h": '"low/inner/a.h"', "low/inner/a.h": '"low/a.h"'}, "in a circle"),
    ],
)
def test_what_it_refuses(includes, problem, tmp_path):
    assert problem in problems(tmp_path, includes)
