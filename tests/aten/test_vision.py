"""The run time's own `nms` and `roi_align`, against torchvision's."""

import numpy as np
import pytest
import torch
import torchvision

import rushlight
from programs import run

OURS, THEIRS = torch.ops.rushlight_torchvision, torch.ops.torchvision


def boxes(count, dtype=torch.float32):
    corners = torch.rand(count, 2, dtype=dtype) * 24 - 4
    return torch.cat([corners, corners + torch.rand(count, 2, dtype=dtype) * 14 - 1], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_nms(count, dtype):
    given, scores = boxes(count, dtype).round(), torch.rand(count, dtype=dtype).round(decimals=1)
    for threshold in (0, 0.2, 0.5, 1):
        assert torch.equal(OURS.nms(given, scores, threshold), THEIRS.nms(given, scores, threshold))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(("ratio", "aligned"), [(-1, False), (0, True), (2, True), (3, False)])
def test_roi_align_and_its_gradient_to_the_bit(ratio, aligned, dtype):
    images = torch.randn(2, 3, 9, 11, dtype=dtype).to(memory_format=torch.channels_last).requires_grad_()
    rois = torch.cat([torch.randint(2, (40, 1)), boxes(40, dtype)], 1)
    weights = torch.randn(40, 3, 2, 3, dtype=dtype)
    pooled = [library.roi_align(images, rois, 0.6, 2, 3, ratio, aligned) for library in (OURS, THEIRS)]
    torch.testing.assert_close(*pooled, rtol=0, atol=0)
    torch.testing.assert_close(*(torch.autograd.grad(one, images, weights) for one in pooled), rtol=0, atol=0)


def test_autocast_computes_in_float32():
    images, rois = torch.randn(1, 2, 8, 8).bfloat16(), torch.tensor([[0, 1, 1, 6.5, 7]])
    with torch.autocast("cpu"):
        pooled = [library.roi_align(images, rois, 1, 2, 2, 2, False) for library in (OURS, THEIRS)]
    torch.testing.assert_close(*pooled, rtol=0, atol=0)


def test_a_region_outside_the_batch_is_an_error():
    with pytest.raises(RuntimeError, match="not in the batch"):
        OURS.roi_align(torch.ones(1, 1, 4, 4), torch.tensor([[1.0, 0, 0, 2, 2]]), 1, 2, 2, 2, False)


def test_a_host_without_torchvision_runs_both(tmp_path):
    def detect(image, found, scores):
        kept = torchvision.ops.nms(found, scores, 0.3)
        return torchvision.ops.roi_align(image, [found[kept]], 2, aligned=True)

    rushlight.save(
        rushlight.script(detect, (torch.ones(1, 1, 8, 8), boxes(3), torch.rand(3))), tmp_path / "m.rush"
    )
    arguments = (torch.randn(1, 2, 16, 16), boxes(30), torch.rand(30))
    for number, tensor in enumerate(arguments):
        np.save(tmp_path / f"{number}.npy", tensor.numpy())
    done = run("rushlight-run", "m.rush", "0.npy", "1.npy", "2.npy", "-o", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert torch.equal(torch.from_numpy(np.load(tmp_path / "out" / "0.npy")), detect(*arguments))
