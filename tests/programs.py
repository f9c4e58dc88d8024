"""Runs the project's programs, and builds C++ hosts."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]


def find(name):
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name) or name


def run(name, *arguments, **options):
    return subprocess.run([find(str(name)), *map(str, arguments)], capture_output=True, text=True, **options)


def opt(text, *flags):
    result = run("rushlight-opt", *flags, input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def opt_error(text):
    result = run("rushlight-opt", input=text)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def folder_of(library):
    """Where this process loaded a library from."""
    mapped = Path("/proc/self/maps").read_text().splitlines()
    return Path(next(line.split(maxsplit=5)[5] for line in mapped if line.endswith(f"/{library}"))).parent


def build_host(source, folder, *options):
    """Builds against the rushlight and torch that have been imported."""
    ours, torchs = folder_of("librushlight.so"), folder_of("libc10.so")
    flags = [*options, "-std=c++20", "-I", ROOT / "include", "-isystem", torchs.parent / "include"]
    flags += [
        f"-L{ours}",
        f"-L{torchs}",
        f"-Wl,-rpath,{ours}:{torchs}",
        "-lrushlight",
        "-ltorch_cpu",
        "-lc10",
    ]
    subprocess.run(["c++", ROOT / source, "-o", folder / "host", *flags], check=True)
    return folder / "host"
