"""Whole networks for images, text, sound and control, with random weights. `scale` multiplies the batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from programs import Benchmark

NETWORKS: dict[str, Callable[[int], Benchmark]] = {}


def network(make: Callable[[int], Benchmark]) -> Callable[[int], Benchmark]:
    NETWORKS[make.__name__] = make
    return make


@torch.no_grad()
def on_images(model: nn.Module, scale: int, side: int = 224) -> Benchmark:
    """Batch norm first learns the statistics of noise. With its defaults, the values die away."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    model.train()(torch.randn(4, 3, side, side))
    return Benchmark(model.eval(), [(torch.randn(scale, 3, side, side),)])


def add_image_model(name: str, library: str, model: str) -> None:
    def make(scale: int) -> Benchmark:
        import timm
        import torchvision

        return on_images(
            (timm.create_model if library == "timm" else torchvision.models.get_model)(model), scale
        )

    NETWORKS[name] = make


add_image_model("resnet50", "torchvision", "resnet50")
add_image_model("mobilenet_v3", "torchvision", "mobilenet_v3_large")
add_image_model("efficientnet_b0", "torchvision", "efficientnet_b0")
add_image_model("convnext", "timm", "convnext_pico")
add_image_model("vit_small", "timm", "vit_small_patch16_224")


class FirstResult(nn.Module):
    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, tokens: Tensor) -> Any:
        return self.model(tokens, **self.options)[0]


@network
def bert_batch(scale: int) -> Benchmark:
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=6, hidden_size=384, intermediate_size=1536)
    return Benchmark(
        FirstResult(BertModel(config)).eval(), [(torch.randint(config.vocab_size, (4 * scale, 256)),)]
    )


def llama(batch: int, length: int) -> Benchmark:
    from transformers import LlamaConfig, LlamaForCausalLM

    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    config = LlamaConfig(
        num_hidden_layers=12, hidden_size=576, intermediate_size=1536, vocab_size=2**14, **heads
    )
    model = FirstResult(LlamaForCausalLM(config), use_cache=False, logits_to_keep=1)
    return Benchmark(model.eval(), [(torch.randint(config.vocab_size, (batch, length)),)])


@network
def llama_prompt(scale: int) -> Benchmark:
    return llama(scale, 512)


@network
def llama_token(scale: int) -> Benchmark:
    return llama(scale, 1)


def two_convolutions(inputs: int, width: int) -> nn.Sequential:
    layers = [
        (nn.Conv2d(size, width, 3, padding=1), nn.GroupNorm(8, width), nn.SiLU()) for size in (inputs, width)
    ]
    return nn.Sequential(*layers[0], *layers[1])


class Level(nn.Module):
    """One size of a U-Net, with all the smaller ones inside it."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.before, self.after = two_convolutions(inputs, width), two_convolutions(2 * width, width)
        inner = Level(width, 2 * width, depth - 1) if depth > 1 else two_convolutions(width, 2 * width)
        self.inner = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, stride=2))

    def forward(self, x: Tensor) -> Any:
        x = self.before(x)
        return self.after(torch.cat([self.inner(x), x], dim=1))


@network
def unet(scale: int) -> Benchmark:
    model = nn.Sequential(
        Level(3, 16, 3), nn.Conv2d(16, 2, 1), nn.Upsample(scale_factor=2.0, mode="bilinear")
    )
    return on_images(model, scale, 192)


class Transcriber(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.LSTM(80, 256, num_layers=2, bidirectional=True)
        self.letters = nn.Sequential(nn.Linear(512, 40), nn.LogSoftmax(-1))

    def forward(self, frames: Tensor) -> Any:
        states, _ = self.memory(frames)
        return self.letters(states)


@network
def bilstm(scale: int) -> Benchmark:
    return Benchmark(Transcriber().eval(), [(torch.randn(200, scale, 80),)])


class GatedDelay(nn.Module):
    """A layer of a WaveNet. Its result is shorter by what it looks back."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.reach = 2 * dilation
        self.wide, self.narrow = nn.Conv1d(width, 2 * width, 3, dilation=dilation), nn.Conv1d(width, width, 1)

    def forward(self, x: Tensor) -> Any:
        signal, gate = self.wide(x).chunk(2, dim=1)
        return x[..., self.reach :] + self.narrow(torch.tanh(signal) * torch.sigmoid(gate))


@network
def audio_block(scale: int) -> Benchmark:
    layers = [GatedDelay(16, 2**level) for level in range(8)]
    model = nn.Sequential(nn.Conv1d(1, 16, 1), *layers, nn.Conv1d(16, 1, 1))
    return Benchmark(model.eval(), [(torch.randn(scale, 1, 256 + sum(layer.reach for layer in layers)),)])


class Controller(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in zip(widths[:-2], widths[1:], strict=False))
        self.actions = nn.Linear(widths[-2], widths[-1])

    def forward(self, x: Tensor) -> Any:
        for layer in self.hidden:
            x = F.elu(layer(x))
        return self.actions(x)


@network
def policy(scale: int) -> Benchmark:
    return Benchmark(Controller(48, 512, 256, 128, 12).eval(), [(torch.randn(scale, 48),)])
