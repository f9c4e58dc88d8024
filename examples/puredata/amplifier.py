"""Trains a small guitar amplifier, and builds it into the Pure Data external `amplifier~`.

python amplifier.py FOLDER && pd FOLDER/amplifier~-help.pd
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import rushlight

HERE = Path(__file__).parent
#: Pure Data's own. The external cuts a longer block into pieces.
BLOCK = 64


class Layer(nn.Module):
    """A gated, dilated convolution, which keeps the samples that the next block will need."""

    past: Tensor

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.gate = nn.Conv1d(width, 2 * width, 3, dilation=dilation)
        self.mix = nn.Conv1d(width, width, 1)
        self.span = 2 * dilation
        self.register_buffer("past", torch.zeros(1, width, self.span))

    def forward(self, x: Tensor) -> Tensor:
        joined = torch.cat([self.past, x], 2)
        self.past = joined[:, :, -self.span :].detach()
        a, b = self.gate(joined).chunk(2, 1)
        mixed: Tensor = self.mix(a.tanh() * b.sigmoid())
        return x + mixed


class Amplifier(nn.Module):
    def __init__(self, width: int = 16, depth: int = 8) -> None:
        super().__init__()
        self.lift, self.head = nn.Conv1d(1, width, 1), nn.Conv1d(width, 1, 1)
        self.layers = nn.Sequential(*(Layer(width, 2**k) for k in range(depth)))

    def forward(self, samples: Tensor, drive: float) -> Tensor:
        played: Tensor = self.head(self.layers(self.lift(drive * samples[None, None])))
        return played[0, 0]


def circuit(samples: Tensor) -> Tensor:
    """What the model learns: a valve that clips one side sooner, and a speaker that dulls the result."""
    clipped = torch.tanh(4 * samples + 0.3) - torch.tanh(torch.tensor(0.3))
    speaker = 0.7 ** torch.arange(15.0, -1, -1)
    return F.conv1d(F.pad(clipped, (15, 0))[None], 0.2 * speaker[None, None])[0]


def train(steps: int) -> Amplifier:
    torch.manual_seed(0)
    model = Amplifier()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(steps):
        chord = (torch.rand(3, 1) * torch.sin(0.3 * torch.rand(3, 1) * torch.arange(1024))).mean(0)
        loss = F.mse_loss(model(chord, 1.0), circuit(chord))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        model(torch.zeros(1024), 1.0)  # The state that is built in is that after silence.
    return model.eval()


def build(model: Amplifier, folder: Path) -> None:
    compiled = rushlight.script(model, (torch.zeros(BLOCK), 1.0))
    rushlight.build(compiled, folder, [f"float32[n<={BLOCK}]", "float"], name="amplifier")
    sources = [HERE / "external.c", folder / "libamplifier.a"]
    flags = ["-O2", "-Wall", "-shared", "-fPIC", f"-I{folder}", "-I/usr/include/pd", "-lm"]
    subprocess.run(["cc", *sources, *flags, "-o", folder / "amplifier~.pd_linux"], check=True)
    for patch in HERE.glob("*.pd"):
        shutil.copy(patch, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the external and its patches")
    parser.add_argument("--steps", type=int, default=1000, help="of training")
    options = parser.parse_args()
    build(train(options.steps), options.folder)
    print(f"Built {options.folder / 'amplifier~.pd_linux'}")


if __name__ == "__main__":
    main()
