"""Runs the manual's snippets: each page's Python and command lines in order, in one namespace and folder."""

import inspect
import linecache
import os
import re
import runpy
import shlex
import subprocess
import sys
import types
import warnings
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from command_line import call
from programs import ROOT, find

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Output, data, and the languages that the tests of the hosts build.
NOT_RUN_HERE = {"", "text", "json", "toml", "cmake", "c", "cpp", "fortran", "rust", "go", "julia"}
OUR_COMMAND = re.compile(r"^(\w+=\S+ )*(python -m )?rushlight(-run|-opt)? ", re.MULTILINE)


class Snippet(NamedTuple):
    language: str
    line: int
    text: str


def snippets_of(page):
    text = page.read_text()
    fences = list(re.finditer(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", text, re.MULTILINE))
    assert 2 * len(fences) == len(re.findall(r"^[ >]*(```|~~~)", text, re.MULTILINE)), "a fence was not read"
    return [
        Snippet(one[2], text.count("\n", 0, one.start(3)), re.sub(f"(?m)^{one[1]}", "", one[3]))
        for one in fences
    ]


def is_run(snippet):
    """Shell snippets with no command of ours install or build, which the tests of packaging do."""
    return snippet.language == "python" or (snippet.language == "sh" and OUR_COMMAND.search(snippet.text))


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        return self.mix(x).tanh()


def save_with_torchscript(path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit._script.script(Cell()).save(path, _extra_files={"config.json": "{}"})


#: The files that a page may take its reader to have.
GIVEN = {
    "x.npy": lambda path: np.save(path, np.full((2, 4), 2, dtype=np.float32)),
    "cell.rush": lambda path: rushlight.script(Cell()).save(path),
    "old.pt": save_with_torchscript,
}


def run_python(snippet, page, namespace):
    """With the page's own line numbers, and a source that the compiler can find."""
    source, name = "\n" * snippet.line + snippet.text, f"<{page.name}, from line {snippet.line + 1}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec", dont_inherit=True), namespace)


def run_shell(snippet):
    """Gives what it prints. Plain `rushlight` commands run in this process, which has imported torch."""
    lines = snippet.text.splitlines()
    if all(re.fullmatch(r"rushlight [^|&;<>$*\\]*", line) for line in lines):
        printed = ""
        for line in lines:
            result = call(*shlex.split(line, comments=True)[1:])
            assert result.status == 0, f"{line}\n{result.err}"
            printed += result.out
        return printed
    folders = [os.path.dirname(path) for path in (sys.executable, find("rushlight-run"))]
    script = 'rushlight() { python -m rushlight "$@"; }\n' + snippet.text
    environment = {**os.environ, "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{snippet.text}\n{result.stderr}"
    return result.stdout


#: `make test-lammps` runs lammps.md, which needs MACE and NequIP.
RUN_HERE = [page for page in PAGES if page.name != "lammps.md" and any(map(is_run, snippets_of(page)))]


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType(f"manual_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for name, make in GIVEN.items():
        if name in page.read_text():
            make(name)
    for snippet in filter(is_run, snippets_of(page)):
        if snippet.language == "python":
            run_python(snippet, page, vars(module))
        else:
            run_shell(snippet)


def test_the_architecture_page_shows_real_output(tmp_path, monkeypatch):
    """Each text follows the command that prints it, and `...` stands for lines left out."""
    monkeypatch.chdir(tmp_path)
    snippets = [one for one in snippets_of(ROOT / "docs/architecture.md") if one.language in ("sh", "text")]
    assert len(snippets) >= 6
    for command, shown in zip(snippets[::2], snippets[1::2], strict=True):
        printed = run_shell(command)
        assert all(part in printed for part in re.split(r" *\.\.\.\n", shown.text)), printed


def test_the_map_has_each_folder_in_the_order_of_the_build():
    built = re.findall(r"rushlight_folder\((?:\w+ IN )?(\w+)", (ROOT / "src/CMakeLists.txt").read_text())
    table = (ROOT / "docs/architecture.md").read_text().partition("## The map")[2].split("\n\n")[2]
    rows = re.findall(r"(?m)^\| `([\w/]+)` \|.*?\|(.*?)\|", table)
    assert [folder.partition("/")[0] for folder, _ in rows] == built
    for folder, files in rows:
        assert all((ROOT / "src" / folder / name).exists() for name in re.findall("`(.*?)`", files)), folder


def test_the_pointwise_example_is_the_real_row():
    (row,) = (one.text for one in snippets_of(ROOT / "docs/extending.md") if one.language == "cpp")
    assert row in (ROOT / "src/operators/rows/pointwise.def").read_text()


def test_no_snippet_is_passed_over_for_its_label():
    for page in PAGES:
        for snippet in snippets_of(page):
            place = f"{page.name}:{snippet.line}"
            assert snippet.language in {"python", "sh", *NOT_RUN_HERE}, place
            assert is_run(snippet) or not re.search(r"^(import \w|\$ rushlight)", snippet.text, re.M), place


def test_the_interface_page_has_every_public_name():
    text = "".join((ROOT / "docs" / name).read_text() for name in ("interface.md", "migration.md"))
    assert [name for name in rushlight.__all__ if not re.search(rf"[`.]{name}\b", text)] == []


def spelled_signature(function):
    """With no annotations. `...` is a default that only stands for a missing argument."""
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<object object at \w+>", "...", text).replace("'", '"')


def test_the_interface_page_has_each_functions_whole_signature():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/interface.md").read_text())
    listed = [found for row in rows for found in re.findall(r"`(\w+)(\(.*?\))`", row)]
    functions = [name for name in rushlight.__all__ if inspect.isfunction(getattr(rushlight, name))]
    real = [(name, spelled_signature(getattr(rushlight, name))) for name in [*functions, "Attribute"]]
    assert sorted(listed) == sorted(real)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page.name, path, anchor)


def test_the_tutorials_host_and_report(tmp_path, monkeypatch):
    """Follows the page as a reader would, with its code in the files that it names."""
    monkeypatch.chdir(tmp_path)
    snippets = snippets_of(ROOT / "docs/tutorial.md")
    for language, name in {"python": "forecast.py", "cpp": "main.cpp", "cmake": "CMakeLists.txt"}.items():
        (tmp_path / name).write_text("".join(one.text for one in snippets if one.language == language))
    script = runpy.run_path(str(tmp_path / "forecast.py"))
    _, build, bench = (one for one in snippets if one.language == "sh")

    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    printed = [float(line) for line in run_shell(build).splitlines()[-3:]]
    assert printed == pytest.approx(script["model"](script["series"])[0].tolist(), abs=1e-5)

    def settled(report):
        return re.sub(r"ran \d+ times?|for \w+ vectors|, from the cache", "", report)

    monkeypatch.delenv("RUSHLIGHT_NATIVE", raising=False)
    (shown,) = (one.text for one in snippets if one.language == "text")
    assert settled(shown) in settled(run_shell(bench))
