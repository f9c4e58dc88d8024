"""Random stacks of layers, in machine code beside eager. `random_layers.py FIRST COUNT` runs many seeds.

The sizes are drawn so that tiles, panels, chunks and patches all end unevenly.
"""

import random
import sys
import warnings

import torch
import torch.nn.functional as F
from torch import nn

from machine_code import REPEATS, VECTORS, layout, reasons, script, tensors_in

CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 72, 136]
NARROW = {3: torch.bfloat16, 7: torch.float16}
#: As a share of the largest result. In 16 bits, eager's own kernels round some of their partial sums.
BOUNDS = {torch.float64: 1e-12, torch.float32: 3e-5, torch.float16: 6e-3, torch.bfloat16: 5e-2}
ACTIVATIONS = [nn.Identity, nn.ReLU, nn.SiLU, nn.GELU, nn.Hardswish, nn.Tanh]


class Apply(nn.Module):
    def __init__(self, function, *arguments, **keywords):
        super().__init__()
        self.function, self.arguments, self.keywords = function, arguments, keywords

    def forward(self, x):
        return self.function(x, *self.arguments, **self.keywords)


class Joined(nn.Module):
    def __init__(self, layer, join):
        super().__init__()
        self.layer, self.join = layer, join

    def forward(self, x):
        y = self.layer(x)
        return x + y if self.join == "add" else torch.cat([y, x] if self.join == "before" else [x, y], 1)


def convolution(draw, rank, channels):
    def each(*choices):
        return (
            tuple(draw.choice(choices) for _ in range(rank)) if draw.random() < 0.3 else draw.choice(choices)
        )

    groups = draw.choice([1, 1, 1, channels, *(g for g in (2, 3, 4) if channels % g == 0)])
    outputs = groups * draw.choice(
        [1, 1, 2] if groups == channels > 1 else CHANNELS[: 15 if groups == 1 else 9]
    )
    options = {
        "stride": each(1, 1, 2, 3),
        "dilation": each(1, 1, 1, 2),
        "padding": each(0, 1, 2),
        "groups": groups,
    }
    kind = f"Conv{rank}d"
    if draw.random() < 0.25:
        kind, options["output_padding"] = f"ConvTranspose{rank}d", each(0, 0, 0, 1)
    elif draw.random() < 0.2:
        options |= {
            "stride": 1,
            "padding": "same",
            "padding_mode": draw.choice(["zeros", "reflect", "replicate"]),
        }
    return getattr(nn, kind)(channels, outputs, each(1, 2, 3, 3, 5), bias=draw.random() < 0.7, **options)


def joined(draw, rank, channels):
    join = draw.choice(["add", "before", "after"])
    window = draw.choice([1, 3, 3])
    outputs = channels if join == "add" else draw.choice(CHANNELS)
    layer = getattr(nn, f"Conv{rank}d")(channels, outputs, window, padding=window // 2)
    return Joined(nn.Sequential(layer, draw.choice(ACTIVATIONS)()), join)


def pooling(draw, rank, channels):
    kind = draw.choice(["Max", "Avg", "AdaptiveAvg"])
    if kind == "AdaptiveAvg":
        return getattr(nn, f"AdaptiveAvgPool{rank}d")(draw.choice([1, 1, 2, 3, 7]))
    window = draw.choice([1, 2, 3, 3, 5, 11])
    options = (
        {"dilation": draw.choice([1, 1, 2])} if kind == "Max" else {"count_include_pad": draw.random() < 0.5}
    )
    return getattr(nn, f"{kind}Pool{rank}d")(
        window, draw.choice([1, 2, 3]), draw.randint(0, window // 2), ceil_mode=draw.random() < 0.4, **options
    )


def resizing(draw, rank, channels):
    mode = draw.choice(
        ["nearest", ["linear", "bilinear", "trilinear"][rank - 1], "bicubic" if rank == 2 else "nearest"]
    )
    options = draw.choice(
        [{"scale_factor": draw.choice([0.5, 1.5, 2.0, 3.0])}, {"size": draw.randint(1, 20)}]
    )
    return Apply(
        F.interpolate, mode=mode, align_corners=None if mode == "nearest" else draw.random() < 0.5, **options
    )


def rearranging(draw, rank, channels):
    amounts = tuple(draw.choice([0, 0, 1, 2, -1]) for _ in range(2 * draw.randint(1, rank + 1)))
    choices = [Apply(F.pad, amounts, value=draw.random()), Apply(torch.roll, (1, -2), (1, -1))]
    if rank == 2:
        choices += [nn.PixelShuffle(2), nn.PixelUnshuffle(2), nn.ChannelShuffle(2)]
    return draw.choice(choices)


def norm(draw, rank, channels):
    groups = draw.choice([g for g in (1, 2, 4, channels) if channels % g == 0])
    kinds = [getattr(nn, f"{kind}Norm{rank}d")(channels, eps=0.1) for kind in ("Batch", "Instance")]
    return draw.choice([nn.GroupNorm(groups, channels, eps=0.1), *kinds])


def image_case(draw, dtype):
    rank = draw.choice([1, 2, 2, 2, 3])
    sides = [draw.choice([[1, 5, 33, 200], [1, 4, 7, 14, 19, 30], [1, 4, 7]][rank - 1]) for _ in range(rank)]
    shape = (draw.choice([1, 1, 2, 3]), draw.choice(CHANNELS))
    examples = [
        torch.randn(*shape, *(side + more * (side > 1) for side in sides), dtype=dtype) for more in (0, 3)
    ]
    if rank == 2 and dtype != torch.float64 and draw.random() < 0.3:
        examples = [x.contiguous(memory_format=torch.channels_last) for x in examples]
    layers, wanted, now = [], draw.randint(1, 4), examples
    while len(layers) < wanted:
        try:
            make = draw.choice(
                [convolution, convolution, convolution, joined, pooling, resizing, rearranging, norm]
            )
            layer = (
                nn.Sequential(make(draw, rank, now[0].shape[1]), draw.choice(ACTIVATIONS)()).to(dtype).eval()
            )
            made = [layer(x) for x in now]
        except (RuntimeError, ValueError):
            continue
        if all(0 < x.numel() < 400_000 and x.isfinite().all() for x in made):
            layers, now = [*layers, layer], made
    return nn.Sequential(*layers), [(x,) for x in examples]


def attention_case(draw, dtype):
    heads, group = draw.choice([1, 2, 3]), draw.choice([1, 1, 2])
    depth, batch = draw.choice([1, 5, 16, 40, 64]), draw.choice([(1,), (2,), ()])
    width, mask = draw.choice([depth, depth, 7]), draw.choice([None, None, "causal", "bool", "bias", "keys"])
    is_transposed = draw.random() < 0.5

    def part(count, length, last):
        if is_transposed:
            return torch.randn(*batch, length, count, last, dtype=dtype).transpose(-2, -3)
        return torch.randn(*batch, count, length, last, dtype=dtype)

    calls = []
    for _ in range(2):
        queries, keys = draw.choice([1, 3, 5, 24, 50, 300]), draw.choice([1, 6, 17, 256, 300, 530])
        masks = {
            "bool": lambda: torch.rand(queries, keys) < torch.rand(queries, 1) * 1.2 - 0.2,  # noqa: B023
            "bias": lambda: 5 * torch.randn(heads * group, queries, keys, dtype=dtype),  # noqa: B023
            "keys": lambda: torch.rand(*batch, 1, 1, keys) < 0.7,  # noqa: B023
        }
        calls.append(
            (
                part(heads * group, queries, depth),
                part(heads, keys, depth),
                part(heads, keys, width),
                masks.get(mask, lambda: None)(),
            )
        )

    def program(q, k, v, given):
        return F.scaled_dot_product_attention(
            q, k, v, given, is_causal=mask == "causal", enable_gqa=group > 1
        )

    return program, calls


def sequence_case(draw, dtype):
    width = draw.choice(CHANNELS)
    options = {
        "bias": draw.random() < 0.8,
        "batch_first": draw.random() < 0.5,
        "bidirectional": draw.random() < 0.5,
    }
    layer = draw.choice([nn.LSTM, nn.GRU, nn.RNN])(
        width, draw.choice(CHANNELS), draw.choice([1, 2]), **options
    )
    calls = [
        (torch.randn(draw.choice([1, 2, 9]), draw.choice([1, 3, 14]), width, dtype=dtype),) for _ in range(2)
    ]
    return layer.to(dtype), calls


def linear_case(draw, dtype):
    widths = [draw.choice([*CHANNELS, 300, 1100, 2500]) for _ in range(3)]
    layers = [
        nn.Linear(*widths[:2]),
        draw.choice(ACTIVATIONS)(),
        nn.Linear(*widths[1:], bias=draw.random() < 0.5),
    ]
    calls = [
        (torch.randn(draw.choice([1, 3]), draw.choice([1, 2, 7, 50, 130]), widths[0], dtype=dtype),)
        for _ in range(2)
    ]
    return nn.Sequential(*layers).to(dtype), [
        (x.transpose(0, 1),) if draw.random() < 0.3 else (x,) for (x,) in calls
    ]


@torch.no_grad()
def check_seed(seed):
    """Gives the reasons for what was interpreted."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    dtype = draw.choice([torch.float32] * 4 + [torch.float64])
    dtype = NARROW.get(seed % 8, dtype)
    with warnings.catch_warnings(action="ignore"):
        program, calls = draw.choice([image_case] * 6 + [attention_case, sequence_case, linear_case])(
            draw, dtype
        )
        is_module = isinstance(program, nn.Module)
        compiled = script(
            program.eval() if is_module else program,
            calls[0],
            vectors=draw.choice([*VECTORS, VECTORS[-1], VECTORS[-1]]),
            freeze=is_module and draw.random() < 0.6,
        )
        # The second call's sizes go to the general kernel, and the first's then get one of their own.
        for call in [*calls, *[calls[0]] * REPEATS]:
            got, want = tensors_in(compiled(*call)), tensors_in(program(*call))
            for ours, eager in zip(got, want, strict=True):
                bound = BOUNDS[dtype] * max(1.0, float(eager.abs().max()))
                torch.testing.assert_close(
                    ours, eager, rtol=0, atol=bound, msg=lambda text: f"{program}\n{text}"
                )
            assert layout(got)[0] == layout(want)[0], f"{program}: {layout(got)[0]} for {layout(want)[0]}"
    return reasons(compiled)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    wrong = 0
    for number in range(first, first + count):
        try:
            if interpreted := check_seed(number):
                print(f"seed {number} is partly interpreted: {interpreted}", flush=True)
        except AssertionError as error:
            wrong += 1
            print(f"seed {number} is unlike eager: {error}", flush=True)
    print(f"{wrong} of {count} are unlike eager")
    sys.exit(wrong > 0)
