"""Trains a classifier of handwritten digits, and builds a web page that runs it in WebAssembly.

python digits.py FOLDER && python -m http.server --bind 127.0.0.1 --directory FOLDER
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn

import rushlight

HERE = Path(__file__).parent
#: These are kept out of training, and shown on the page.
SAMPLES = 20


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.head = nn.Linear(32 * 4 * 4, 10)

    def logits(self, images: Tensor) -> Tensor:
        features = F.max_pool2d(self.second(self.first(images[:, None]).relu()).relu(), 2)
        scores: Tensor = self.head(features.flatten(1))
        return scores

    def forward(self, image: Tensor) -> dict[str, Tensor | int]:
        chances = self.logits(image[None])[0].softmax(0)
        return {"digit": int(chances.argmax()), "chances": chances}


def train(steps: int) -> tuple[Classifier, Tensor]:
    """Gives the model and the samples."""
    torch.manual_seed(0)
    digits = load_digits()
    images, labels = torch.tensor(digits.images, dtype=torch.float32) / 16, torch.tensor(digits.target)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(steps):
        batch = torch.randint(SAMPLES, len(images), (64,))
        loss = F.cross_entropy(model.logits(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval(), images[:SAMPLES]


def build(model: Classifier, samples: Tensor, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    clang = next(filter(None, (shutil.which(f"clang-{version}") for version in range(19, 23))), "clang")
    with tempfile.TemporaryDirectory() as library:
        rushlight.build(
            rushlight.script(model, samples[0]), library, ["float32[8,8]"], target="wasm32", name="digits"
        )
        # Every size is fixed, so not even a C library is needed.
        flags = ["--target=wasm32", "-Wall", "-nostdlib", "-Wl,--no-entry,--strip-all,-z,stack-size=1048576"]
        sources = [HERE / "exports.c", Path(library, "libdigits.a")]
        subprocess.run([clang, *flags, f"-I{library}", *sources, "-o", folder / "digits.wasm"], check=True)
    (folder / "samples.json").write_text(json.dumps(samples.flatten(1).tolist()), encoding="utf-8")
    shutil.copy(HERE / "index.html", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the page")
    parser.add_argument("--steps", type=int, default=500, help="of training")
    options = parser.parse_args()
    build(*train(options.steps), options.folder)
    kilobytes = (options.folder / "digits.wasm").stat().st_size / 1000
    print(f"Built {options.folder / 'index.html'}, with {kilobytes:.0f} kB of WebAssembly")


if __name__ == "__main__":
    main()
