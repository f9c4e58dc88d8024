"""Times `rushlight.script` against `torch.export` on ResNet-50 and distilgpt2, which is downloaded.

Each timing is the first compilation of a new process, so it includes reading the sources. Imports are not
timed, except those that a compiler makes on its way. The exit status is 1 if scripting takes 2 s or more,
or longer than exporting.
"""

import argparse
import json
import subprocess
import sys
import time
from typing import Any

MOST_SECONDS = 2.0


def resnet50() -> tuple[Any, tuple[Any, ...]]:
    import torch
    import torchvision

    return torchvision.models.resnet50().eval(), (torch.rand(1, 3, 224, 224),)


def distilgpt2() -> tuple[Any, tuple[Any, ...]]:
    import torch
    from transformers import GPT2LMHeadModel

    # torch.export cannot return the key-value cache.
    model: Any = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return model.eval(), (torch.randint(1000, (1, 16)),)


MODELS = {"resnet50": resnet50, "distilgpt2": distilgpt2}


def time_once(name: str, compiler: str) -> tuple[float, float]:
    import torch

    import rushlight

    model, args = MODELS[name]()
    wall, cpu = time.perf_counter(), time.process_time()
    if compiler == "rushlight":
        rushlight.script(model, args)
    else:
        torch.export.export(model, args)
    return time.perf_counter() - wall, time.process_time() - cpu


def best_of(repeats: int, name: str, compiler: str) -> Any:
    command = [sys.executable, __file__, "--once", name, compiler]
    runs = [subprocess.run(command, capture_output=True, text=True) for _ in range(repeats)]
    for run in runs:
        if run.returncode != 0:
            sys.exit(run.stderr)
    return min(json.loads(run.stdout.splitlines()[-1]) for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--once", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        print(json.dumps(time_once(*options.once)))
        return 0
    met = True
    print(f"{'':12}{'rushlight.script':>24}{'torch.export':>24}")
    for name in MODELS:
        ours, theirs = (best_of(options.repeats, name, compiler) for compiler in ("rushlight", "export"))
        cells = (f"{wall:.2f} s ({cpu:.2f} s CPU)" for wall, cpu in (ours, theirs))
        print(f"{name:12}" + "".join(f"{cell:>24}" for cell in cells), flush=True)
        met &= ours[0] < MOST_SECONDS and ours[0] <= theirs[0]
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
