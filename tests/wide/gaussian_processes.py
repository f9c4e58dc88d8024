"""GPyTorch's predictions: the posterior's mean and variance at two numbers of points."""

import functools

import torch
from torch import nn

import rushlight

rushlight.replace_torch_jit()

import gpytorch  # noqa: E402
from gpytorch import kernels  # noqa: E402

TITLE = "GPyTorch"
TARGET = 1.0
RELATIVE = 1e-4


class Exact(gpytorch.models.ExactGP):
    def __init__(self, kernel):
        x = torch.rand(12, 2)
        super().__init__(x, x.sum(1).sin(), gpytorch.likelihoods.GaussianLikelihood())
        self.mean, self.kernel = gpytorch.means.ConstantMean(), kernel

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


class Predict(nn.Module):
    def __init__(self, process, noisy, fast):
        super().__init__()
        self.process, self.noisy, self.fast = process, noisy, fast

    def forward(self, x):
        with gpytorch.settings.fast_pred_var(self.fast):
            posterior = self.process(x)
            if self.noisy:
                posterior = self.process.likelihood(posterior)
            return posterior.mean, posterior.variance


def build(make_kernel, *, noisy=False, fast=False, warm=False):
    """A `warm` one has made a prediction, and keeps the solves of its training data."""
    model = Predict(Exact(kernels.ScaleKernel(make_kernel())), noisy, fast).eval()
    if warm:
        with torch.no_grad():
            model(torch.rand(2, 2))
    return model, [(torch.rand(points, 2),) for points in (3, 7)]


def entries():
    yield "RBF", functools.partial(build, kernels.RBFKernel)
    yield "RBF-warm", functools.partial(build, kernels.RBFKernel, warm=True)
    yield "RBF-fast-variance", functools.partial(build, kernels.RBFKernel, fast=True, warm=True)
    yield (
        "Matern-noisy",
        functools.partial(build, lambda: kernels.MaternKernel(ard_num_dims=2), noisy=True, warm=True),
    )
