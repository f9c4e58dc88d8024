"""In a process with no Python, forward mode goes through the backwards that libtorch has no rule for."""

import os

import numpy as np
import torch
import torch.nn.functional as F
from torch.func import hessian, jacfwd, jacrev

import rushlight
from programs import run


def losses(x):
    target = torch.tensor([2, 0, -100])
    weight = x[0].detach().exp()
    return [
        lambda a: (a.softmax(1) * x).square().sum(),
        lambda a: (F.layer_norm(a, (4,), x[0], x[1]) * x).square().sum(),
        lambda a: F.cross_entropy(a, target),
        lambda a: F.cross_entropy(a, target, weight, reduction="none").square().sum(),
        lambda a: F.cross_entropy(a.view(1, 4, 3, 1), target.view(1, 3, 1), weight).square(),
        lambda a: (F.batch_norm(a, None, None, x[0], x[1], training=True) * x).square().sum(),
        lambda a: (F.batch_norm(a, weight, weight, a[0], a[1]) * x).square().sum(),
        lambda a: F.logsigmoid(a).sum() * a.trace(),
    ]


def hessians(x):
    return [second(loss)(x) for loss in losses(x) for second in (hessian, lambda f: jacfwd(jacrev(f)))]


def test_rushlight_run_gives_eagers_hessians(tmp_path):
    x = torch.randn(3, 4, dtype=torch.float64)
    rushlight.script(hessians, x).save(tmp_path / "hessians.rush")
    np.save(tmp_path / "x.npy", x.numpy())
    environment = os.environ | {"RUSHLIGHT_NATIVE": "off"}
    result = run(
        "rushlight-run",
        tmp_path / "hessians.rush",
        tmp_path / "x.npy",
        "-o",
        tmp_path / "out",
        env=environment,
    )
    assert result.returncode == 0, result.stderr
    for number, want in enumerate(hessians(x)):
        torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "out" / f"{number}.npy")), want)
