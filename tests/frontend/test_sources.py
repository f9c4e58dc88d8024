"""Source as it is really kept."""

import ast
import importlib
import linecache
import sys
import zipfile

import pytest
import torch

import rushlight
from oracle import check, reloaded

X = torch.arange(3.0)
PLAIN = "def program(x):\n    if x.sum() > 1:\n        return x + 1\n    return x[7]\n"
ACCENTED = """def program(größe):
    # café
    naïve = 'é'
    return größe + ord(naïve) if größe.sum() > 1 else größe[7]
"""
FORMS = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "encoding line": ("# coding: latin-1\n" + ACCENTED).encode("latin-1"),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "two spaces": PLAIN.replace("    ", "  ").encode(),
    "non-ascii": ACCENTED.encode(),
    "form feed": ("\f\n# \u2028 \x1c\n" + PLAIN).encode(),
    "no last newline": PLAIN.rstrip().encode(),
    "unindented text": b"if 1:\n  def program(x):\n# note\n    s = '''\na'''\n"
    b"    return x + len(s) if x.sum() > 1 else x[7]\n",
    "lambdas on one line": b"other, program = lambda x: -x, lambda x: x + 1 if x.sum() > 1 else x[7]\n",
}


@pytest.fixture
def load(monkeypatch):
    def load_from(place):
        monkeypatch.syspath_prepend(place)
        return importlib.import_module("kept").program

    yield load_from
    sys.modules.pop("kept", None)


@pytest.mark.parametrize("zipped", [False, True], ids=["file", "zip"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form(form, zipped, tmp_path, load):
    place = tmp_path / "模型 é"
    if zipped:
        with zipfile.ZipFile(place, "w") as archive:
            archive.writestr("kept.py", FORMS[form])
    else:
        place.mkdir()
        (place / "kept.py").write_bytes(FORMS[form])
    program = load(place)
    check(program, X)
    with pytest.raises(IndexError, match=r"(?s)模型 é.*\[7\]"):
        reloaded(rushlight.script(program))(-X)


def test_the_caret_counts_characters(tmp_path, load):
    (tmp_path / "kept.py").write_text("def program(é):\n    return 'üü', é[7]\n", encoding="utf-8")
    with pytest.raises(IndexError) as raised:
        rushlight.script(load(tmp_path))(X)
    assert str(raised.value).endswith("    return 'üü', é[7]\n                 ^^^^")


def test_notebook_cells(monkeypatch):
    """IPython keeps each cell in `linecache`, and compiles its statements one at a time."""
    scope = {"__name__": "__main__"}
    cells = [
        "import torch\ndef helper(x):\n    return torch.neg(x)\n",
        "def program(x):\n    return helper(x)\n",
    ]
    cells += ["def helper(x):\n    return torch.exp(x)\n"]
    results = []
    for number, cell in enumerate(cells):
        name = f"<ipython-input-{number}>"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), name, "exec"), scope)
        if "program" in scope:
            results.append(scope.setdefault("compiled", rushlight.script(scope["program"]))(X))
    torch.testing.assert_close(results, [-X, X.exp()])


def test_no_source():
    scope = {}
    exec(PLAIN, scope)
    with pytest.raises(rushlight.CompileError, match="there is no source for `program`"):
        rushlight.script(scope["program"], X)


def test_source_that_changed_since_import(tmp_path, load):
    (tmp_path / "kept.py").write_text(PLAIN)
    program = load(tmp_path)
    (tmp_path / "kept.py").write_text(PLAIN.replace("x + 1", "x + 1.0"))
    with pytest.raises(rushlight.CompileError, match="has changed since it was imported"):
        rushlight.script(program, X)
