"""Precompiled headers hide nothing from clang-tidy."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import ROOT

MOVED = "int f(std::vector<int> v) { auto w = std::move(v); return v[0] + w[0]; }\n"


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    import shared_headers
    import tidy

    return shared_headers, tidy


def test_a_file_gets_only_the_outside_headers_that_it_names_first(scripts, tmp_path):
    shared_headers, _ = scripts
    (tmp_path / "ours.h").write_text("#include <map>\n#ifdef RARE\n#include <set>\n#endif\n")
    (tmp_path / "public.h").write_text("#include <span>\n")
    source = tmp_path / "a.cpp"
    source.write_text('#include "ours.h"\n#include <public.h>\n#define INLINE_ALL\n#include <hash.h>\n')
    assert shared_headers.outside_headers(source, [f"-I{tmp_path}"]) == {"map", "span"}


def test_a_set_is_chosen_only_for_many_files_that_all_name_it(scripts):
    shared_headers, _ = scripts
    named = {f"{i}.cpp": frozenset(["map", "set", f"rare{i}"]) for i in range(9)}
    chosen = shared_headers.choose({**named, "other.cpp": frozenset(["span"])}, [])
    assert chosen == dict.fromkeys(named, frozenset(["map", "set"]))


def test_a_fault_is_still_found(scripts, tmp_path, capsys):
    _, tidy = scripts
    program = next(filter(None, map(shutil.which, tidy.PROGRAMS)))
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    sources = [tmp_path / f"{i}.cpp" for i in range(5)]
    for source, body in zip(sources, [MOVED, "std::map<int, int> unnamed;\n", "", "", ""], strict=True):
        source.write_text("#include <utility>\n#include <vector>\n" + body)
    entries = [
        {"directory": str(tmp_path), "file": str(one), "command": f"c++ -std=c++20 -o a.o -c {one}"}
        for one in sources
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    with ThreadPoolExecutor(1) as pool:
        precompiled = tidy.precompile(program, tidy.prepare_commands(tmp_path), tmp_path, pool)
    assert set(precompiled) == set(sources)
    assert [tidy.check(program, tmp_path, one, precompiled[one]) for one in sources[:3]] == [
        False,
        False,
        True,
    ]
    assert "bugprone-use-after-move" in capsys.readouterr().out
