"""Ultralytics' detectors, built from their configs, at two image sizes, and from `rushlight-run` too."""

import functools
import os

import torch
from torch import nn

from torchvision_models import images

# Or else the library goes online when it is imported.
os.environ["YOLO_OFFLINE"] = "1"
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.nms import non_max_suppression

TITLE = "Ultralytics YOLO (also from `rushlight-run`)"
TARGET = 1
# Against float64, eager's own rounding reaches 3e-4.
RELATIVE = 1e-3
FROM_CPP = True


@torch.no_grad()
def build(name):
    model = DetectionModel(f"{name}.yaml", verbose=False)
    # With the statistics of a new model the signal dies away, and every image gets the same boxes.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.rand(2, 3, 160, 160))
    return model.eval(), images((1, 160, 160), (2, 224, 320))


class Detector(nn.Module):
    def __init__(self, model, threshold):
        super().__init__()
        self.model, self.threshold = model, threshold

    def forward(self, x):
        return non_max_suppression(self.model(x), self.threshold, max_det=10)


@torch.no_grad()
def build_with_nms(name):
    model, calls = build(name)
    # Random weights are sure of nothing, so the threshold is one that a few dozen boxes pass.
    scores = model(*calls[0])[0][0, 4:].amax(0)
    return Detector(model, float(scores.topk(31).values[-2:].mean())), calls


def entries():
    for name in ("yolov8n", "yolo11n"):
        yield name, functools.partial(build, name)
        yield f"{name} with its NMS", functools.partial(build_with_nms, name)
