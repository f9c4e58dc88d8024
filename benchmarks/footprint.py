"""The peak memory of `rushlight-run` on each frozen pretrained model, beside that of eager PyTorch."""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import torch

from programs import PRETRAINED
from timing import empty_caches, peak_megabytes

# A child's peak starts from its parent's, so a small process starts the one that is measured.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@torch.no_grad()
def measure(name: str, folder: Path) -> None:
    case = PRETRAINED[name]()
    case.program(*case.calls[0])
    eager = peak_megabytes()

    import rushlight

    rushlight.freeze(rushlight.script(case.program, case.calls[0])).save(folder / "model.rush")
    np.save(folder / "input.npy", case.calls[0][0].numpy())
    runner = [Path(sysconfig.get_path("scripts"), "rushlight-run"), "model.rush", "input.npy", "-o", "out"]
    ours = int(subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, runner)], cwd=folder)) / 1024
    print(f"{name:12} rushlight-run {ours:6.0f} MB   eager {eager:6.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=list(PRETRAINED))
    chosen = parser.parse_args().name
    if chosen is None:
        for name in PRETRAINED:
            subprocess.run([sys.executable, __file__, name], check=True)
        return
    with empty_caches(), tempfile.TemporaryDirectory() as folder:
        measure(chosen, Path(folder))


if __name__ == "__main__":
    main()
