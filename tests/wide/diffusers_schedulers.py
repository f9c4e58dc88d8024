"""Diffusers' schedulers through a whole sampling loop, for a fixed number of steps and for a run-time one."""

import functools

import diffusers
import torch
from torch import nn

TITLE = "Diffusers' schedulers (a sampling loop, with fixed and run-time step counts)"
TARGET = 0.95
RELATIVE = 1e-4

KARRAS = {"use_karras_sigmas": True}
SCHEDULERS = {
    "CMStochasticIterative": [{}],
    "CogVideoXDDIM": [{}],
    "DDIM": [{}, {"timestep_spacing": "trailing"}, {"timestep_spacing": "linspace", "thresholding": True}],
    "DDIMInverse": [{}],
    "DDPM": [{}, {"timestep_spacing": "trailing", "prediction_type": "v_prediction"}],
    "DEISMultistep": [{}],
    "DPMSolverMultistep": [{}, KARRAS, {"algorithm_type": "sde-dpmsolver++", "use_lu_lambdas": True}],
    "DPMSolverSinglestep": [{}, {"lower_order_final": True}],
    "EDMDPMSolverMultistep": [{}],
    "EDMEuler": [{}],
    "EulerAncestralDiscrete": [{}],
    "EulerDiscrete": [{}, KARRAS, {"use_exponential_sigmas": True, "timestep_spacing": "leading"}],
    "FlowMatchEulerDiscrete": [{}, {"shift": 3.0}],
    "FlowMatchHeunDiscrete": [{}],
    "HeunDiscrete": [{}],
    "IPNDM": [{}],
    "KDPM2AncestralDiscrete": [{}],
    "KDPM2Discrete": [{}],
    "LCM": [{}],
    "PNDM": [{}, {"skip_prk_steps": True}],
    "TCD": [{}],
    "UniPCMultistep": [{}],
}


class Sampler(nn.Module):
    def __init__(self, scheduler):
        super().__init__()
        self.scheduler = scheduler
        self.denoiser = nn.Conv2d(2, 2, 1)

    def forward(self, x, steps=None):
        scheduler = self.scheduler
        scheduler.set_timesteps(5 if steps is None else steps)
        for t in scheduler.timesteps:
            scaled = scheduler.scale_model_input(x, t) if hasattr(scheduler, "scale_model_input") else x
            x = scheduler.step(torch.tanh(self.denoiser(scaled) + t / 1000), t, x).prev_sample
        return x, scheduler.timesteps


class FixedSampler(Sampler):
    def forward(self, x):
        return super().forward(x)


def build(name, config):
    make = functools.partial(getattr(diffusers, f"{name}Scheduler"), **config)
    small, large = torch.randn(1, 2, 4, 4), torch.randn(2, 2, 6, 5)
    return [(FixedSampler(make()), [(small,), (large,)]), (Sampler(make()), [(small, 4), (large, 7)])]


def entries():
    for name, configs in SCHEDULERS.items():
        for config in configs:
            options = [f"{key}={value}" for key, value in config.items()]
            yield " ".join([name, *options]), functools.partial(build, name, config)
