"""Builds and runs the C and C++ snippets of docs/embedding.md, on the file that its Python snippet saves."""

import re
import sys

import pytest

from programs import ROOT, build_host, run

HEADERS = {
    "cpp": ["rushlight/rushlight.h", "torch/optim/sgd.h", "iostream"],
    "c": ["rushlight/c_api.h", "stdio.h"],
}


def snippets(language):
    found = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs/embedding.md").read_text())
    assert found
    return "".join(found)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "save.py").write_text(snippets("python"))
    run(sys.executable, "save.py", cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(("language", "printed"), [("cpp", "stopped\n"), ("c", "")])
def test_the_snippets_run(folder, language, printed):
    source = folder / f"main.{language}"
    includes = "".join(f"#include <{header}>\n" for header in HEADERS[language])
    source.write_text(f"{includes}int main(void) {{\n{snippets(language)}}}\n")
    result = run(build_host(source, folder), cwd=folder)
    assert (result.returncode, result.stdout, result.stderr) == (0, printed, "")
