"""Models that use einops: its functions and its layers."""

import torch
from einops import einsum, pack, rearrange, reduce, repeat, unpack
from einops.layers.torch import EinMix, Rearrange, Reduce
from torch import nn

TITLE = "einops"
TARGET = 1.0


class VisionTransformer(nn.Module):
    def __init__(self, width=16, heads=2):
        super().__init__()
        self.heads = heads
        self.embed = nn.Sequential(
            Rearrange("b c (h p1) (w p2) -> b (h w) (p1 p2 c)", p1=4, p2=4), nn.Linear(48, width)
        )
        self.token = nn.Parameter(torch.randn(width))
        self.to_qkv = nn.Linear(width, 3 * width)

    def forward(self, images):
        patches = self.embed(images)
        x, shapes = pack([repeat(self.token, "d -> b d", b=len(images)), patches], "b * d")
        q, k, v = rearrange(self.to_qkv(x), "b n (three h d) -> three b h n d", three=3, h=self.heads)
        weights = einsum(q, k, "b h i d, b h j d -> b h i j").softmax(-1)
        x = x + rearrange(weights @ v, "... h n d -> ... n (h d)")
        token, patches = unpack(x, shapes, "b * d")
        return token + reduce(patches, "b n d -> b d", "mean")


def mixer():
    return nn.Sequential(
        EinMix("b c h w -> b h w d", weight_shape="c d", bias_shape="d", c=3, d=8),
        nn.GELU(),
        Reduce("b (h 2) (w 2) d -> b d h w", "max"),
    )


def calls():
    return [(torch.rand(1, 3, 8, 8),), (torch.rand(3, 3, 12, 16),), (torch.rand(1, 3, 7, 8),)]


def entries():
    yield "vision transformer", lambda: (VisionTransformer(), calls())
    yield "layers", lambda: (mixer(), calls())
