import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_example(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)


def test_poisson_converges_and_plots(tmp_path):
    printed = run_example("poisson.py", "--steps", "300", "--plot", tmp_path / "error.png")
    assert float(re.search(r"largest error: (\S+)", printed)[1]) < 0.02
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")


def test_forces_from_a_file_are_eagers():
    assert run_example("forces.py").count("as in eager") == 2
