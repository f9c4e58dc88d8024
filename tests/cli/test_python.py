import sys
from unittest import mock

import pytest
import torch

from command_line import call
from programs import run

SCRIPT = """
import multiprocessing, sys, torch, rushlight
from neighbour import twice

def work():
    assert isinstance(twice, rushlight.ScriptFunction) and twice(torch.ones(1)) == 2

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    print(sys.argv[1:], worker.exitcode)
    sys.exit(7)
"""


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs the command in this process, and puts back what it changes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    with (
        mock.patch.dict(vars(torch.jit), __all__=[]),
        mock.patch("multiprocessing.spawn.get_preparation_data"),
    ):
        yield lambda *words: call("python", *words)


def test_a_script_and_its_workers_have_our_torch_jit(tmp_path):
    (tmp_path / "neighbour.py").write_text("import torch\n@torch.jit.script\ndef twice(x):\n    return x * 2")
    (tmp_path / "train.py").write_text(SCRIPT)
    arguments = ["--help", "-1e-3", "--", "--library", "-m"]
    done = run(sys.executable, "-m", "rushlight", "python", tmp_path / "train.py", *arguments)
    assert (done.returncode, done.stdout) == (7, f"{arguments} 0\n"), done.stderr


def test_importing_rushlight_replaces_nothing():
    assert "rushlight" not in getattr(getattr(torch.jit, "script", None), "__module__", "")


@pytest.mark.parametrize("words", [["tool/__main__.py"], ["tool"], ["-m", "tool.__main__"]])
def test_a_file_a_folder_or_a_module(python, tmp_path, words):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text("import sys\nprint(__name__, sys.argv[1:])")
    assert python(*words, "-x")[:2] == (0, "__main__ ['-x']\n")


def test_an_error_shows_the_scripts_own_traceback(python, tmp_path):
    (tmp_path / "bad.py").write_text("raise KeyError(3)")
    status, _, err = python("bad.py")
    assert status == 1 and err.count('File "') == 1 and err.endswith("KeyError: 3\n")


def test_a_script_is_needed(python):
    assert python().status == 2
    assert python("absent.py") == (1, "", "rushlight: absent.py: No such file or directory\n")
