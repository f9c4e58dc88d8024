"""Diffusers' networks and whole pipelines, with small random configs, at two sizes."""

import functools

import diffusers
import torch
from diffusers import StableDiffusionPipeline
from torch import nn

TITLE = "Diffusers' networks and pipelines"
TARGET = 1
RELATIVE = 1e-3

SMALL = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}


def unet():
    blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D")}
    blocks |= {"up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
    return diffusers.UNet2DModel(sample_size=8, **blocks, **SMALL).eval()


def conditional_unet():
    blocks = {"down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D")}
    blocks |= {"up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D")}
    attention = {"cross_attention_dim": 12, "attention_head_dim": 2}
    return diffusers.UNet2DConditionModel(sample_size=8, **attention, **blocks, **SMALL).eval()


def vae():
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    return diffusers.AutoencoderKL(**blocks, **SMALL).eval()


def dit():
    attention = {"num_attention_heads": 2, "attention_head_dim": 8}
    return diffusers.DiTTransformer2DModel(**attention, out_channels=8, num_layers=2, sample_size=8).eval()


def sd3():
    sizes = {"joint_attention_dim": 12, "caption_projection_dim": 16, "pooled_projection_dim": 6}
    attention = {"num_attention_heads": 2, "attention_head_dim": 8, "pos_embed_max_size": 16}
    return diffusers.SD3Transformer2DModel(8, 2, 4, 2, out_channels=4, **sizes, **attention).eval()


def flux():
    sizes = {"joint_attention_dim": 12, "pooled_projection_dim": 6, "axes_dims_rope": (2, 2, 4)}
    attention = {"num_attention_heads": 2, "attention_head_dim": 8}
    return diffusers.FluxTransformer2DModel(
        1, 4, num_layers=1, num_single_layers=1, **sizes, **attention
    ).eval()


def flux_call(batch, pixels, words):
    given = torch.randn(batch, pixels, 4), torch.randn(batch, words, 12), torch.randn(batch, 6)
    return *given, torch.rand(batch), torch.rand(pixels, 3), torch.zeros(words, 3)


def latents(channels=4):
    return torch.randn(1, channels, 8, 8), torch.randn(2, channels, 12, 12)


NETWORKS = {
    "UNet2DModel": (unet, lambda: [(x, torch.tensor(9 * len(x))) for x in latents(3)]),
    "UNet2DConditionModel": (
        conditional_unet,
        lambda: [(x, 9 * len(x), torch.randn(len(x), 3 + len(x), 12)) for x in latents()],
    ),
    "AutoencoderKL": (vae, lambda: [(x, True) for x in latents(3)]),
    "DiTTransformer2DModel": (dit, lambda: [(x, *torch.randint(9, (2, len(x)))) for x in latents()]),
    "SD3Transformer2DModel": (
        sd3,
        lambda: [
            (x, torch.randn(len(x), 5, 12), torch.randn(len(x), 6), torch.rand(len(x))) for x in latents()
        ],
    ),
    "FluxTransformer2DModel": (flux, lambda: [flux_call(1, 9, 3), flux_call(2, 16, 5)]),
}


class Unconditional(nn.Module):
    def __init__(self, pipeline):
        super().__init__()
        self.pipeline = pipeline
        # Drawing the bar needs Python.
        pipeline.set_progress_bar_config(disable=True)

    def forward(self, batch: int, steps: int):
        images = self.pipeline(batch_size=batch, num_inference_steps=steps, output_type="np").images
        return torch.from_numpy(images)


class Prompted(Unconditional):
    def forward(self, prompt, negative, steps: int, side: int):
        given = {"prompt_embeds": prompt, "negative_prompt_embeds": negative, "height": side, "width": side}
        return self.pipeline(**given, num_inference_steps=steps, output_type="pt").images


def unconditional(name):
    scheduler = getattr(diffusers, f"{name}Scheduler")()
    return Unconditional(getattr(diffusers, f"{name}Pipeline")(unet(), scheduler)), [(1, 4), (2, 5)]


def stable_diffusion(name):
    scheduler = getattr(diffusers, f"{name}Scheduler")(steps_offset=1)
    parts = vae(), None, None, conditional_unet(), scheduler, None, None
    pipeline = StableDiffusionPipeline(*parts, requires_safety_checker=False)
    return Prompted(pipeline), [(*torch.randn(2, 1, 4, 12), 3, 16), (*torch.randn(2, 2, 6, 12), 4, 24)]


def entries():
    for name, (make, calls) in NETWORKS.items():
        yield name, lambda make=make, calls=calls: (make(), calls())
    for name in ("DDPM", "DDIM"):
        yield f"{name}Pipeline", functools.partial(unconditional, name)
    for name in ("DDIM", "EulerDiscrete", "DPMSolverMultistep"):
        yield f"StableDiffusionPipeline with {name}", functools.partial(stable_diffusion, name)
