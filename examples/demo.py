"""Runs a pretrained ResNet-18 with no Python, times a recurrent loop, and builds the model as a C library."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

import rushlight

MODEL = "resnet18.a1_in1k"
EXAMPLE_SIZE = 224
PHOTO_SIZE = 288


def read_photo(path: Path | None) -> Image.Image:
    if path is None:
        print("Photograph: scikit-learn's china.jpg (name your own with `make demo PHOTO=path`)")
        return Image.fromarray(load_sample_image("china.jpg"))
    try:
        return ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    except OSError as error:
        sys.exit(f"cannot read the photograph {path}: {error}")


def create_model() -> nn.Module:
    model: nn.Module
    try:
        model = timm.create_model(MODEL, pretrained=True)
    except Exception as error:  # The hub's client has many errors for a download that fails.
        print(f"The model hub cannot be reached ({type(error).__name__}). Going on with random weights,")
        print("so the labels mean nothing, but the two must still agree.")
        model = timm.create_model(MODEL, pretrained=False)
    return model.eval()


def best_label(logits: Tensor) -> str:
    probability, index = logits[0].softmax(0).max(0)
    return f"{timm.data.ImageNetInfo().index_to_description(int(index))} ({float(probability):.1%})"


def classify(photo: Image.Image, folder: Path) -> Tensor:
    """Leaves the model and the photograph in the folder, and gives eager's logits."""
    model = create_model()
    start = time.perf_counter()
    compiled = rushlight.script(model, torch.randn(1, 3, EXAMPLE_SIZE, EXAMPLE_SIZE))
    print(f"Compiled timm/{MODEL} on a {EXAMPLE_SIZE}-pixel example in {time.perf_counter() - start:.2f} s")
    file = folder / "resnet18.rush"
    rushlight.save(rushlight.freeze(compiled), file)
    print(f"Saved {file.name} ({file.stat().st_size / 1e6:.0f} MB)")

    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, PHOTO_SIZE, PHOTO_SIZE)}
    batch = timm.data.create_transform(**settings)(photo).unsqueeze(0)
    np.save(folder / "photo.npy", batch.numpy())
    arguments = [file.name, "photo.npy", "-o", "out"]
    print(f"\n$ rushlight-run {' '.join(arguments)}    # C++ only, at {PHOTO_SIZE} pixels", flush=True)
    subprocess.run([Path(sysconfig.get_path("scripts"), "rushlight-run"), *arguments], cwd=folder, check=True)

    eager: Tensor = model(batch)
    compare("rushlight-run", folder / "out", eager)
    return eager


def compare(name: str, results: Path, eager: Tensor) -> None:
    ours = torch.from_numpy(np.load(results / "0.npy"))
    print(f"  {name:13}  {best_label(ours)}")
    print(f"  eager          {best_label(eager)}")
    print(f"  largest difference in the logits: {float((ours - eager).abs().max()):.1e}")
    torch.testing.assert_close(ours, eager, rtol=1e-3, atol=1e-3)


def build_library(folder: Path, eager: Tensor) -> None:
    print("\nThe same file as a C library, with no libtorch:")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for command in (
        f"rushlight build resnet18.rush -o lib --input 'float32[1,3,{PHOTO_SIZE},{PHOTO_SIZE}]'",
        "cc lib/resnet18_run.c lib/libresnet18.a -lm -pthread -o host",
        "./host photo.npy -o alone",
    ):
        print(f"$ {command}", flush=True)
        subprocess.run(shlex.split(command), cwd=folder, env=os.environ | {"PATH": path}, check=True)
    compare("host", folder / "alone", eager)
    weights = json.loads((folder / "lib/resnet18.json").read_text(encoding="utf-8"))["weights_bytes"]
    code = (folder / "lib/libresnet18.a").stat().st_size - weights
    print(f"libresnet18.a has {code / 1e3:.0f} kB of code, and {weights / 1e6:.0f} MB of weights")


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * width, 2 * width)

    def forward(self, steps: Tensor) -> Tensor:
        state = torch.zeros_like(steps[0])
        for step in steps:
            keep, new = self.gates(torch.cat([step, state], dim=1)).chunk(2, dim=1)
            state = torch.sigmoid(keep) * state + torch.tanh(new)
        return state


def microseconds(program: Callable[[Tensor], Tensor], steps: Tensor) -> float:
    times = []
    for _ in range(200):
        start = time.perf_counter()
        program(steps)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def time_loop() -> None:
    module, steps = Recurrent(16).eval(), torch.randn(100, 4, 16)
    compiled = rushlight.script(module, steps)
    torch.testing.assert_close(compiled(steps), module(steps), rtol=1e-4, atol=1e-4)
    ours, eager = microseconds(compiled, steps), microseconds(module, steps)
    print(f"\nA recurrent loop of {len(steps)} steps:")
    print(f"  rushlight  {ours:8.0f} us   ({eager / ours:.1f} times eager's speed)")
    print(f"  eager      {eager:8.0f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, nargs="?", help="the photograph to classify")
    photo = read_photo(parser.parse_args().photo)
    # By default machine code is built in the background, and the timing would start before it is ready.
    os.environ.setdefault("RUSHLIGHT_NATIVE", "always")
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        logits = classify(photo, Path(folder))
        time_loop()
        build_library(Path(folder), logits)


if __name__ == "__main__":
    main()
