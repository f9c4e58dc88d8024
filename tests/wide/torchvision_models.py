"""One model of every torchvision family, with random weights, at two input sizes."""

import functools

import torch
import torchvision

TITLE = "torchvision (one model of every family)"
TARGET = 1.0
#: The detectors sort and filter their boxes in the interpreter.
WHOLE = 0.75
#: Eager's own masks from Mask R-CNN are 3e-4 from those that it gives in float64.
RELATIVE = 1e-3


def images(*sides):
    return [(torch.rand(batch, 3, height, width),) for batch, height, width in sides]


def videos(*sizes):
    return [(torch.rand(batch, 3, frames, side, side),) for batch, frames, side in sizes]


def flexible():
    return images((1, 64, 64), (2, 96, 80))


def photographs():
    return [([torch.rand(3, 64, 80)],), ([torch.rand(3, 90, 60), torch.rand(3, 48, 48)],)]


def frame_pairs():
    return [(torch.rand(1, 3, 128, side), torch.rand(1, 3, 128, side), 2) for side in (128, 136)]


BACKBONE = {"weights_backbone": None}
DETECTOR = BACKBONE | {"num_classes": 4, "min_size": 64, "max_size": 96}
ONE_STAGE = DETECTOR | {"score_thresh": 0.0, "topk_candidates": 20, "detections_per_img": 10}
TWO_STAGE = DETECTOR | {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 3}
SSD = BACKBONE | {"num_classes": 4, "topk_candidates": 10, "detections_per_img": 10}

MODELS = {
    "alexnet": (flexible, {}),
    "convnext_tiny": (flexible, {}),
    "densenet121": (flexible, {}),
    "efficientnet_b0": (flexible, {}),
    "googlenet": (flexible, {"init_weights": False}),
    "inception_v3": (lambda: images((1, 80, 80), (2, 96, 112)), {"init_weights": False}),
    "maxvit_t": (lambda: images((1, 224, 224), (2, 224, 224)), {}),
    "mnasnet0_5": (flexible, {}),
    "mobilenet_v2": (flexible, {}),
    "mobilenet_v3_small": (flexible, {}),
    "regnet_y_400mf": (flexible, {}),
    "resnet18": (flexible, {}),
    "shufflenet_v2_x0_5": (flexible, {}),
    "squeezenet1_1": (flexible, {}),
    "swin_t": (flexible, {}),
    "swin_v2_t": (flexible, {}),
    "vgg11": (flexible, {}),
    "vit_b_32": (lambda: images((1, 64, 64), (2, 64, 64)), {"image_size": 64}),
    "quantized_resnet18": (flexible, {}),
    "quantized_googlenet": (flexible, {"init_weights": False}),
    "quantized_inception_v3": (lambda: images((1, 80, 80), (2, 96, 112)), {"init_weights": False}),
    "quantized_mobilenet_v2": (flexible, {}),
    "quantized_mobilenet_v3_large": (flexible, {}),
    "quantized_shufflenet_v2_x0_5": (flexible, {}),
    "deeplabv3_mobilenet_v3_large": (flexible, BACKBONE),
    "fcn_resnet50": (flexible, BACKBONE),
    "lraspp_mobilenet_v3_large": (flexible, BACKBONE),
    "fasterrcnn_resnet50_fpn": (photographs, TWO_STAGE),
    "maskrcnn_resnet50_fpn": (photographs, TWO_STAGE),
    # A third box has a sample within rounding of the image's edge, past which roi_align jumps to zero.
    "keypointrcnn_resnet50_fpn": (photographs, TWO_STAGE | {"box_detections_per_img": 2}),
    "fcos_resnet50_fpn": (photographs, ONE_STAGE),
    "retinanet_resnet50_fpn": (photographs, ONE_STAGE),
    "ssd300_vgg16": (photographs, SSD),
    "ssdlite320_mobilenet_v3_large": (photographs, SSD),
    "r3d_18": (lambda: videos((1, 4, 32), (2, 2, 48)), {}),
    "s3d": (lambda: videos((1, 14, 224), (1, 16, 224)), {}),
    "swin3d_t": (lambda: videos((1, 4, 32), (2, 2, 48)), {}),
    "mvit_v2_s": (lambda: videos((1, 16, 224), (2, 16, 224)), {}),
    "raft_small": (frame_pairs, {}),
}


@torch.no_grad()
def awakened(model):
    """A new model's zero weights and tiny scales would hide whole branches from the comparison."""
    for parameter in model.parameters():
        if parameter.numel() and parameter.abs().max() < 1e-4:
            parameter.normal_(std=0.05)
    return model.eval()


def build(name):
    calls, options = MODELS[name]
    return awakened(torchvision.models.get_model(name, **options)), calls()


def entries():
    families = {torchvision.models.get_model_builder(name).__module__ for name in MODELS}
    others = {
        torchvision.models.get_model_builder(name).__module__: name
        for name in torchvision.models.list_models()
    }
    assert families == set(others), f"no model of {set(others) - families}"
    for name in MODELS:
        yield name, functools.partial(build, name)
