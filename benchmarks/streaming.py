"""Times the converted voice detector of the silero-vad package against TorchScript, from one C++ host.

The exit status is 1 if it is less than 1.5 times as fast, or if the probabilities differ.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import rushlight
from timing import empty_caches

LEAST_RATIO = 1.5
MOST_DIFFERENCE = 1e-4


def build_host(host: Path) -> None:
    mapped = Path("/proc/self/maps").read_text().splitlines()
    ours = Path(
        next(line.split(maxsplit=5)[5] for line in mapped if line.endswith("/librushlight.so"))
    ).parent
    here, torchs = Path(__file__).parent, Path(torch.__file__).parent
    flags = ["-std=c++20", "-O1", f"-I{here.parent}/include", f"-isystem{torchs}/include"]
    flags += [f"-L{ours}", f"-L{torchs}/lib", f"-Wl,-rpath,{ours}:{torchs}/lib"]
    libraries = ["-lrushlight", "-ltorch_cpu", "-lc10"]
    subprocess.run(["c++", here / "streaming_host.cpp", "-o", host, *flags, *libraries], check=True)


def main() -> int:
    package = importlib.util.find_spec("silero_vad")
    if package is None or package.origin is None:
        sys.exit("this needs the model in silero-vad: pip install --no-deps silero-vad")
    old = Path(package.origin).parent / "data/silero_vad.jit"
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        host, new = Path(folder, "host"), Path(folder, "detector.rush")
        build_host(host)
        rushlight.save(rushlight.convert(old), new)
        print("RUSHLIGHT_NATIVE  TorchScript  rushlight  ratio  largest difference")
        for mode in ("background", "always", "off"):
            with empty_caches(mode):
                printed = subprocess.check_output([host, old, new], env=os.environ | {"OMP_NUM_THREADS": "1"})
            theirs, ours, difference = map(float, printed.split())
            times = f"{theirs * 1e6:8.0f} us  {ours * 1e6:6.0f} us"
            print(f"{mode:16}  {times}  {theirs / ours:5.1f}  {difference:.0e}")
            ratios.append(theirs / ours if difference <= MOST_DIFFERENCE else 0)
    return 0 if ratios[0] >= LEAST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
