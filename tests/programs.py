"""Runs the project's programs, and builds C and C++ hosts."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import rushlight

ROOT = Path(__file__).parents[1]
#: `make sanitize` names an instrumented build here, for hosts and programs to use.
INSTRUMENTED = os.environ.get("RUSHLIGHT_TEST_BUILD")


def find(name):
    folder = Path(INSTRUMENTED, "bin") if INSTRUMENTED else sysconfig.get_path("scripts")
    return shutil.which(name, path=folder) or shutil.which(name) or name


def run(name, *arguments, **options):
    return subprocess.run([find(str(name)), *map(str, arguments)], capture_output=True, text=True, **options)


def opt(text, *flags):
    result = run("rushlight-opt", *flags, input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def opt_error(text, *flags):
    result = run("rushlight-opt", *flags, input=text)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def folder_of(library):
    """Where this process loaded a library from."""
    mapped = Path("/proc/self/maps").read_text().splitlines()
    return Path(next(line.split(maxsplit=5)[5] for line in mapped if line.endswith(f"/{library}"))).parent


def _instrumented_compiler():
    commands = Path(INSTRUMENTED, "compile_commands.json").read_text()
    compiler, sanitizers = re.search(r'"command": "(\S+) .*(-fsanitize=\S+)', commands).groups()
    return [
        compiler,
        sanitizers,
        "-fno-sanitize=vptr,function",
        "-fno-sanitize-recover=all",
        "-gline-tables-only",
    ]


def build_host(source, folder, *options):
    """Builds against the rushlight and torch that have been imported."""
    ours, torchs = folder_of("librushlight.so"), folder_of("libc10.so")
    compiler = ["c++"]
    # A shared library is for Python to load too, which has no sanitizer.
    if INSTRUMENTED and "-shared" not in options:
        ours, compiler = Path(INSTRUMENTED, "lib"), _instrumented_compiler()
    language = ["-xc", "-std=c11", "-Wall", "-Wpedantic"] if Path(source).suffix == ".c" else ["-std=c++20"]
    flags = [*options, "-I", ROOT / "include", "-isystem", torchs.parent / "include"]
    flags += ["-isystem", torchs.parent / "include/torch/csrc/api/include"]
    flags += [f"-L{ours}", f"-L{torchs}", f"-Wl,-rpath,{ours}:{torchs}", "-Wl,--as-needed"]
    flags += ["-lrushlight", "-ltorch_cpu", "-lc10"]
    subprocess.run([*compiler, *language, ROOT / source, "-o", folder / "host", *flags], check=True)
    return folder / "host"


def build_project(source, folder, *options):
    """Builds a CMake project that finds the installed package, and gives its program `host`."""
    configure = [
        "-S",
        source,
        "-B",
        folder,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={rushlight.cmake_prefix_path}",
        *options,
    ]
    for arguments in (configure, ["--build", folder]):
        result = run("cmake", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    return folder / "host"
