"""Saves the recurrent cell that the three hosts run: `python cell.py cell.rush`."""

import sys

import torch
from torch import Tensor, nn

import rushlight


class Cell(nn.Module):
    def __init__(self, width: int = 4) -> None:
        super().__init__()
        self.width = width
        self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        return torch.tanh(self.mix(x) + h)


def save(path: str) -> Cell:
    cell = Cell().eval()
    rushlight.save(rushlight.script(cell), path)
    return cell


if __name__ == "__main__":
    save(sys.argv[1])
