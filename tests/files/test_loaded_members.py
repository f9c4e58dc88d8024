"""Members of enums inside the state of a loaded file."""

import copy
import enum

import torch
from torch import nn

import rushlight
from oracle import reloaded


class Border(enum.Enum):
    ZEROS = 0
    REFLECT = 1


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.flags = {"border": Border.REFLECT, "size": 1}
        self.latest = [Border.ZEROS]

    def forward(self, x):
        names = self.flags["border"].name, self.latest[0].name
        self.latest = [self.flags["border"], self.flags]
        return x + self.flags["size"], names


def test_a_member_in_a_container_is_still_a_member():
    loaded, eager = reloaded(rushlight.script(Remembers(), torch.ones(1))), Remembers()
    for _ in range(2):
        want = eager(torch.ones(1))
        assert copy.deepcopy(loaded)(torch.ones(1)) == loaded(torch.ones(1)) == want
    assert loaded.flags == {"border": 1, "size": 1}
