"""Modules that reach their weights in many ways, and a measure of how near a quantised one stays."""

import io
import os
from unittest import mock

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import rushlight

WIDTH = 64
#: The most error of a few layers.
TOLERANCES = {"bfloat16": 0.01, "float16": 0.002, "int8": 0.03, "int4": 0.3}


def quantized(module, example, precision, *, mode="off", **options):
    with mock.patch.dict(os.environ, RUSHLIGHT_NATIVE=mode):
        return rushlight.quantize(rushlight.script(module.eval(), example), precision, **options)


def error_of(got, want):
    pairs = zip(tree_leaves(got), tree_leaves(want), strict=True)
    return max(float((a.double() - b.double()).norm() / b.double().norm()) for a, b in pairs)


def saved(module):
    file = io.BytesIO()
    module.save(file)
    return file.getvalue()


def layers_of(module):
    return {layer.name: layer for layer in rushlight.quantization_report(module)}


def weight(*shape):
    return nn.Parameter(torch.randn(*shape) / 8)


class With(nn.Module):
    """Calls `function(x, *weights)`."""

    def __init__(self, function, *shapes):
        super().__init__()
        self.function, self.weights = function, nn.ParameterList(weight(*shape) for shape in shapes)

    def forward(self, x):
        return self.function(x, *self.weights)


class Tied(nn.Module):
    def __init__(self, project=lambda x, table: F.linear(x, table), rows=50):
        super().__init__()
        self.table, self.project = nn.Embedding(rows, WIDTH), project
        self.mix, self.head = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(WIDTH, rows, bias=False)
        self.back = nn.Linear(4 * WIDTH, WIDTH)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.project(self.back(self.mix(self.table(tokens)).relu()), self.head.weight)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)

    def forward(self, x):
        memory = x.flip(1)
        return (
            self.attention(x, x, x)[0],
            self.attention(x, memory, memory)[0],
            self.attention(x, memory, -x)[0],
        )


class Flattening(nn.Module):
    """Its `view` needs the convolutions to keep their strides."""

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.wide, self.point = nn.Conv2d(32, 32, 3), nn.Conv2d(32, 16, 1)
        self.head = nn.Linear(16 * 4 * 4, 10)

    def forward(self, x):
        x = self.point(self.wide(self.norm(self.stem(x)).relu()).relu())
        return self.head(x.view(len(x), -1))


class Block(nn.Module):
    def __init__(self, wide):
        super().__init__()
        self.first, self.norm = nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.second, self.relu = nn.Conv2d(32, wide, 1), nn.ReLU(inplace=True)
        self.shortcut = nn.Identity() if wide == 32 else nn.Conv2d(32, wide, 1)

    def forward(self, x):
        y = self.second(self.relu(self.norm(self.first(x))))
        y += self.shortcut(x)
        return self.relu(y)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        self.blocks, self.head = nn.Sequential(Block(32), Block(64)), nn.Linear(64, 10)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)).mean((2, 3)))


def _recurse(x, w, depth: int):
    return x if depth == 0 else _recurse(F.linear(x, w).tanh(), w, depth - 1)


def _alternate(x, first, second):
    for _ in range(len(x)):
        x, first, second = (x @ first).tanh(), second, first
    return x


def _experts(x, stack):
    return torch.stack([x[i] @ stack[i % 4] for i in range(len(x))])


def _grouped(x, stack):
    return F.grouped_mm(x, stack.transpose(-2, -1), offs=torch.tensor([1, 1, 4, 6], dtype=torch.int32))


def _ones(*shape):
    return lambda: torch.randn(*shape)


def _tokens(*shape):
    return lambda: torch.randint(50, shape)


ROWS, STEPS, SQUARE = _ones(3, WIDTH), _ones(2, 5, WIDTH), (WIDTH, WIDTH)
#: By name: what makes the module, what makes an input, and how many weights it has.
LAYERS = {
    "linear": (lambda: nn.Linear(WIDTH, 24), STEPS, 1),
    "odd widths": (
        lambda: nn.Sequential(nn.Linear(101, 50), nn.Linear(50, 17), nn.Linear(17, 2)),
        _ones(3, 101),
        3,
    ),
    "matmul": (
        lambda: With(lambda x, a, b: (b @ (x @ a).mT, torch.mv(b, x[0])), SQUARE, (9, WIDTH)),
        ROWS,
        2,
    ),
    "addmm": (lambda: With(lambda x, w, b: torch.addmm(b, x, w), (WIDTH, 40), (40,)), ROWS, 1),
    "bmm": (lambda: With(torch.bmm, (2, WIDTH, 12)), STEPS, 1),
    "einsum": (lambda: With(lambda x, w: torch.einsum("btd,hdk->bhtk", x, w), (4, WIDTH, 8)), STEPS, 1),
    "tensordot": (lambda: With(lambda x, w: torch.tensordot(x, w, 1), (WIDTH, 3, 8)), STEPS, 1),
    "transpose and cast": (lambda: With(lambda x, w: x @ w.to(x.dtype).t(), (9, WIDTH)), ROWS, 1),
    "splits": (
        lambda: With(lambda x, w: [F.linear(x, part) for part in (w, *w.chunk(2), w[::3])], (48, WIDTH)),
        ROWS,
        1,
    ),
    "recursion": (lambda: With(lambda x, w: _recurse(x, w, len(x)), SQUARE), ROWS, 1),
    "loop": (lambda: With(_alternate, SQUARE, SQUARE), ROWS, 2),
    "experts": (lambda: With(_experts, (4, WIDTH, 16)), STEPS, 1),
    "grouped experts": (lambda: With(_grouped, (4, 16, WIDTH)), _ones(6, WIDTH), 1),
    "low-rank update": (
        lambda: With(lambda x, w, a, b: x @ (w + a @ b), SQUARE, (WIDTH, 4), (4, WIDTH)),
        ROWS,
        1,
    ),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(32, 8, 3)), _ones(2, 32, 9), 1),
    "conv1d": (lambda: nn.Sequential(nn.Conv1d(32, 32, 3), nn.BatchNorm1d(32)), _ones(2, 32, 9), 1),
    "conv2d": (Flattening, _ones(2, 3, 6, 6), 4),
    "channels last": (
        lambda: nn.Sequential(nn.Conv2d(32, 32, 1), nn.Conv2d(32, 8, 3)).to(
            memory_format=torch.channels_last
        ),
        _ones(2, 32, 5, 5),
        2,
    ),
    "depthwise": (lambda: nn.Conv2d(16, 16, 3, groups=16), _ones(2, 16, 5, 5), 1),
    "conv3d": (lambda: nn.Conv3d(16, 8, 2), _ones(1, 16, 3, 3, 3), 1),
    "transposed": (lambda: nn.ConvTranspose2d(32, 8, 2, stride=2), _ones(2, 32, 3, 3), 1),
    "embedding": (lambda: nn.Embedding(50, WIDTH), _tokens(2, 5), 1),
    "bags": (lambda: nn.EmbeddingBag(50, WIDTH), _tokens(3, 4), 1),
    "subscript": (lambda: With(lambda i, w: (w[i], w.index_select(0, i)), (50, WIDTH)), _tokens(7), 1),
    "tied": (Tied, _tokens(2, 5), 3),
    "tied by a view": (lambda: Tied(lambda x, table: x @ table.T), _tokens(2, 5), 3),
    "tied by a copy": (lambda: Tied(lambda x, table: x @ table.t().contiguous()), _tokens(2, 5), 3),
    "attention": (Attending, STEPS, 2),
    "encoder": (lambda: nn.TransformerEncoderLayer(WIDTH, 4, 96, batch_first=True), STEPS, 4),
    "lstm": (lambda: nn.LSTM(WIDTH, 32, 2), STEPS, 4),
    "gru cell": (lambda: nn.GRUCell(WIDTH, 32), ROWS, 2),
}
