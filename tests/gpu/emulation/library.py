"""Builds and loads the library of the device "hostmem", and of the doubles of CUDA's driver and NVRTC."""

import ctypes
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import types
from pathlib import Path

import torch

from gpu.emulation import autocast, cells
from rushlight import _core

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent
# Each is one unit for the compiler, which would spend most of its time on reading headers again.
UNITS = {
    "-O2": ["accesses", "grid", "intrinsics"],
    "-O0": ["device", "driver", "memory", "nvrtc", "operators", "records", "streams"],
}


def _compile(folder):
    compiler = ["ccache", "g++"] if shutil.which("ccache") else ["g++"]
    flags = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-DAT_PER_OPERATOR_HEADERS", "-Wall"]
    flags += ["-iquote", HERE, "-isystem", TORCH / "include"]
    jobs = []
    for level, names in UNITS.items():
        (folder / f"unit{level}.cpp").write_text("".join(f'#include "{name}.cpp"\n' for name in names))
        jobs.append(subprocess.Popen([*compiler, *flags, level, "-c", f"unit{level}.cpp"], cwd=folder))
    assert not any([job.wait() for job in jobs]), "the emulated device does not compile"  # noqa: C419
    shutil.copy(HERE / "kernel.h", folder)
    # Kernels ask for it by this name, and find it loaded.
    flags = ["-shared", "-Wl,-soname,libhostmem.so", "-Wl,-Bsymbolic", f"-Wl,-rpath,{TORCH / 'lib'}"]
    flags += [f"-L{TORCH / 'lib'}", "-ltorch_cpu", "-lc10", "-ldl"]
    objects = [f"unit{level}.o" for level in UNITS]
    subprocess.run(["g++", *objects, *flags, "-o", "linked"], cwd=folder, check=True)
    (folder / "linked").rename(folder / "libhostmem.so")


@functools.cache
def build():
    """Gives its path. One process builds it for all, once for each state of the sources."""
    sources = sorted([*HERE.glob("*.cpp"), *HERE.glob("*.h"), Path(__file__)])
    digest = hashlib.sha256(f"{TORCH} {torch.__version__}".encode() + b"".join(map(Path.read_bytes, sources)))
    folder = HERE.parents[2] / "build/emulation" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libhostmem.so").exists():
            _compile(folder)
    return str(folder / "libhostmem.so")


@functools.cache
def functions():
    return ctypes.CDLL(build())


def load_device():
    """This changes torch for the whole process."""
    torch.ops.load_library(build())
    torch._register_device_module(
        "hostmem",
        types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: 0,
            device_count=lambda: 2,
            get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
            manual_seed_all=lambda seed: None,
            _is_in_bad_fork=lambda: False,
        ),
    )


def from_nvidia(pattern):
    """A file of the packages that come with torch, or else of the toolkit, or None."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return next(iter([*sorted(TORCH.parent.glob(f"nvidia/*/{pattern}")), *toolkit.glob(pattern)]), None)


def uses_real_nvrtc():
    return os.environ.get("RUSHLIGHT_TEST_NVRTC", "off") != "off"


def pretend_gpu():
    """Has rushlight fuse on the device, as it would on CUDA.

    RUSHLIGHT_TEST_NVRTC=off leaves out the real NVRTC, and RUSHLIGHT_TEST_RACES=off the check for races.
    """
    os.environ.setdefault("RUSHLIGHT_GPU", "fuse")
    os.environ.setdefault("RUSHLIGHT_TEST_NVRTC", str(from_nvidia("lib*/libnvrtc.so.*") or "off"))
    functions().emulation_assert_indices()
    autocast.register()
    cells.register()
    _core.pretend_gpu("hostmem", build())
