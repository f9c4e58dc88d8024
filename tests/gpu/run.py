"""`make test-gpu`: runs this folder and tests/placement with fusion on, on CUDA or else on the emulated GPU.

Its arguments go to pytest.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch

HERE = Path(__file__).parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-rsfE", "-p", "no:cacheprovider"]
#: These save NVRTC about a seventh of its time.
MALLOC = {"hugetlb": 1, "tcache_count": 2000, "trim_threshold": 256 << 20, "mmap_threshold": 32 << 20}


def sanitize(tool):
    options = ["--tool", tool, "--error-exitcode", "1", "--launch-timeout", "0"]
    # libtorch's kernels, and the calls that it lets fail, are not ours to check.
    options += ["--kernel-name", "regex=^kernel_[0-9]+$", "--report-api-errors", "no"]
    files = [HERE / f"test_{name}.py" for name in ("cases", "random_programs", "workloads")]
    # A stray access would land unseen in the allocator's large blocks, and graphs need those.
    environment = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "RUSHLIGHT_CUDA_GRAPHS": "off"}
    return subprocess.Popen(["compute-sanitizer", *options, *PYTEST, "-m", "quick", *files], env=environment)


def main(options):
    device = os.environ.setdefault(
        "RUSHLIGHT_TEST_DEVICE", "cuda" if torch.cuda.is_available() else "emulated"
    )
    os.environ.update(RUSHLIGHT_GPU="fuse", OMP_NUM_THREADS="1")
    os.environ.setdefault(
        "GLIBC_TUNABLES", ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC.items())
    )
    # Each process takes a CUDA context of its own.
    workers = (
        ["-n", "auto", "--maxprocesses", "16", "--dist", "worksteal"]
        if importlib.util.find_spec("xdist")
        else []
    )
    codes = [subprocess.call([*PYTEST, *workers, HERE, HERE.with_name("placement"), *options])]
    if device.startswith("cuda") and shutil.which("compute-sanitizer"):
        codes += [job.wait() for job in [sanitize("memcheck"), sanitize("racecheck")]]
    elif device.startswith("cuda"):
        print("compute-sanitizer did not run, since it is not on PATH.")
    return any(codes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
