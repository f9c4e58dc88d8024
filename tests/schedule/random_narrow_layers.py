"""Random chains of layers with narrow weights and rounded activations. `random_narrow_layers.py FIRST COUNT`.

Every scale is a power of two and every sum is small, so that no result is rounded.
"""

import random
import sys
import traceback

import torch
import torch.nn.functional as F
from torch import nn

from machine_code import VECTORS, check

OPS = torch.ops.rushlight
CHANNELS = [1, 3, 4, 8, 12, 16, 24, 32, 40, 64, 72, 136]
RANGES = [(0, 127), (0, 127), (0, 255), (-127, 127), (-300, 300)]


class Weight(nn.Module):
    """Its last dimension is the one that is summed."""

    def __init__(self, draw, *shape):
        super().__init__()
        terms = shape[-1]
        kinds = ["int8", "int8", "shifted", "bfloat16", "float16"] + ["int4"] * 2 * (terms % 2 == 0)
        self.kind = draw.choice(kinds)
        width = terms // 2 if self.kind == "int4" else terms
        blocks = draw.choice([count for count in (1, 1, 2, 3, 4) if width % count == 0])
        if self.kind in ("int4", "shifted"):
            codes = torch.randint(
                0, 256 if self.kind == "int4" else 16, (*shape[:-1], width), dtype=torch.uint8
            )
        else:
            codes = torch.randint(-9, 10, shape).to(getattr(torch, self.kind))
        self.register_buffer("codes", codes)
        by_channel = (shape[0], *[1] * (len(shape) - 2)) if draw.random() < 0.7 else shape[:-1]
        scales = 2.0 ** -torch.randint(3, 6, (*by_channel, 1 if self.kind == "shifted" else blocks))
        self.register_buffer("scales", scales.to(draw.choice([torch.float32, torch.bfloat16])))

    def forward(self):
        if self.kind == "shifted":
            return (self.codes.float() - 8) * self.scales
        return OPS.dequantize(self.codes, self.scales) if "int" in self.kind else self.codes.float() / 16


class Layer(nn.Module):
    """From [batch, channels, height, width] to the same."""

    def __init__(self, draw, before, after):
        super().__init__()
        self.form = draw.choice(["conv", "conv", "conv", "linear", "linear", "left", "transposed", "heads"])
        self.low, self.high = draw.choice(RANGES)
        self.window, self.stride = draw.choice([1, 1, 2, 3]), draw.choice([1, 1, 1, 2])
        self.groups = draw.choice(
            [count for count in (1, 1, 1, 2, 4, before) if before % count == after % count == 0]
        )
        shapes = {
            "conv": (after, self.window, self.window, before // self.groups),
            "transposed": (after, self.window, self.window, before),
            "heads": (self.groups, after // self.groups, before // self.groups),
        }
        self.weight = Weight(draw, *shapes.get(self.form, (after, before)))
        self.register_buffer("bias", torch.randint(-8, 8, (after, 1, 1)) / 4)
        self.then = draw.choice(["", "", "relu", "add", "pool", "cat", "flip"])

    def product(self, x, weight):
        if self.form == "conv":
            return F.conv2d(
                x, weight.permute(0, 3, 1, 2), None, self.stride, self.window // 2, 1, self.groups
            )
        if self.form == "transposed":
            return F.conv_transpose2d(x, weight.permute(3, 0, 1, 2), None, self.stride)
        if self.form == "heads":
            return torch.einsum("gok,bgkhw->bgohw", weight, x.unflatten(1, (self.groups, -1))).flatten(1, 2)
        if self.form == "left":
            return (weight @ x.flatten(2)).unflatten(2, x.shape[2:])
        return F.linear(x.permute(0, 2, 3, 1), weight).permute(0, 3, 1, 2)

    def forward(self, x):
        x = OPS.round_to_steps(x, 0.25, self.low, self.high)
        y = self.product(x, self.weight()) + self.bias
        if self.then == "add" and y.shape == x.shape:
            return y + x
        if self.then == "pool":
            return F.max_pool2d(OPS.round_to_steps(y, 0.25, 0, 127), 3, 1, 1)
        if self.then == "cat":
            return torch.cat([y, y[:, :, :1] * 2], 2)
        return y.flip(1) if self.then == "flip" else y.relu() if self.then == "relu" else y


class Chain(nn.Module):
    def __init__(self, draw, channels):
        super().__init__()
        self.layers = nn.ModuleList(Layer(draw, *pair) for pair in zip(channels, channels[1:], strict=False))
        self.shown = draw.randrange(2 * len(channels))

    def forward(self, x):
        results = []
        for number, layer in enumerate(self.layers):
            x = layer(x)
            if number == self.shown:
                results.append(OPS.round_to_steps(x, 0.25, 0, 127).flatten())
        return [*results, x.flatten()]


def check_seed(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    channels = [draw.choice(CHANNELS)]
    for _ in range(draw.randint(1, 3)):
        channels.append(draw.choice([channels[-1], draw.choice(CHANNELS)]))
    layout = draw.choice([torch.contiguous_format, torch.channels_last])
    shape = (draw.choice([1, 1, 2, 5]), channels[0], draw.choice([1, 1, 4, 9]), draw.choice([1, 3, 14, 23]))
    x = (torch.randint(-200, 200, shape) / 8).contiguous(memory_format=layout)
    model = Chain(draw, channels).eval()
    vectors, freeze = draw.choice(VECTORS), draw.random() < 0.8
    check(model, (x,), vectors=vectors, freeze=freeze, rtol=0, atol=0)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = []
    for seed in range(first, first + count):
        try:
            check_seed(seed)
        except AssertionError:
            print(f"seed {seed}: {traceback.format_exc()[-500:]}", flush=True)
            failed.append(seed)
    sys.exit(f"failed: {failed}" if failed else 0)
