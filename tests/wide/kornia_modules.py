"""Kornia's filters, colour conversions, warps and augmentations, at two image sizes and under one seed."""

import functools

import kornia
import torch
from kornia import augmentation as a
from kornia import color, enhance, filters, morphology

TITLE = "Kornia's filters and augmentations"
TARGET = 1
RELATIVE = 1e-4

FILTERS = [
    (filters.BilateralBlur, (3, 3), 0.1, (1.5, 1.5)),
    (filters.BlurPool2D, 3),
    (filters.BoxBlur, (3, 3)),
    (filters.Canny,),
    (filters.GaussianBlur2d, (5, 3), (1.5, 1.0)),
    (filters.Laplacian, 5),
    (filters.MaxBlurPool2D, 3),
    (filters.MedianBlur, (3, 3)),
    (filters.MotionBlur, 5, 35.0, 0.5),
    (filters.Sobel,),
    (filters.SpatialGradient, "diff", 2),
    (filters.UnsharpMask, (3, 3), (1.5, 1.5)),
    (color.RgbToGrayscale,),
    (color.RgbToHls,),
    (color.RgbToHsv,),
    (color.RgbToLab,),
    (color.RgbToYcbcr,),
    (enhance.AdjustGamma, 0.7),
    (enhance.AdjustHue, 0.4),
    (kornia.geometry.PyrDown,),
    (kornia.geometry.Resize, (12, 9)),
]
FUNCTIONS = {
    "dilation": lambda x: morphology.dilation(x, torch.ones(3, 3)),
    "equalize_clahe": lambda x: enhance.equalize_clahe(x, grid_size=(2, 2)),
    "guided_blur": lambda x: filters.guided_blur(x, x, 3, 0.1),
    "harris_response": lambda x: kornia.feature.harris_response(x),
    "rotate": lambda x: kornia.geometry.rotate(x, x.mean((1, 2, 3)) * 60),
    "ssim": lambda x: kornia.metrics.ssim(x, x.flip(-1), 5),
}
AUGMENTATIONS = [
    (a.CenterCrop, 12),
    (a.ColorJiggle, 0.2, 0.2, 0.2, 0.1),
    (a.ColorJitter, 0.2, 0.2, 0.2, 0.1),
    (a.Normalize, (0.5, 0.4, 0.3), (0.2, 0.2, 0.3)),
    (a.RandomAffine, 20, (0.1, 0.1), (0.8, 1.2), 5),
    (a.RandomBoxBlur,),
    (a.RandomBrightness, (0.7, 1.3)),
    (a.RandomChannelShuffle,),
    (a.RandomContrast, (0.7, 1.3)),
    (a.RandomCrop, (12, 10), 2),
    (a.RandomElasticTransform, (5, 5), (2.0, 2.0)),
    (a.RandomEqualize,),
    (a.RandomErasing,),
    (a.RandomGamma, (0.7, 1.3)),
    (a.RandomGaussianBlur, (3, 3), (0.1, 2.0)),
    (a.RandomGaussianNoise,),
    (a.RandomGrayscale,),
    (a.RandomHorizontalFlip,),
    (a.RandomHue, (-0.2, 0.2)),
    (a.RandomInvert,),
    (a.RandomMotionBlur, 3, 35.0, 0.5),
    (a.RandomPerspective,),
    (a.RandomPlanckianJitter,),
    (a.RandomPosterize,),
    (a.RandomResizedCrop, (12, 12)),
    (a.RandomRotation, 30.0),
    (a.RandomSaturation, (0.5, 1.5)),
    (a.RandomSharpness,),
    (a.RandomSolarize,),
    (a.RandomThinPlateSpline,),
    (a.RandomVerticalFlip,),
    (a.Resize, (12, 9)),
]


def steps():
    return a.RandomHorizontalFlip(), a.ColorJiggle(0.2, 0.2, p=0.7), a.RandomAffine(20, p=0.7)


def on_images(make, *arguments, **options):
    return make(*arguments, **options), [(torch.rand(4, 3, 16, 16),), (torch.rand(3, 3, 20, 26),)]


def entries():
    for cls, *arguments in FILTERS:
        yield cls.__name__, functools.partial(on_images, cls, *arguments)
    for name, function in FUNCTIONS.items():
        yield name, functools.partial(on_images, lambda function=function: function)
    for cls, *arguments in AUGMENTATIONS:
        chance = {"p": 0.7} if cls.__name__.startswith("Random") and "Crop" not in cls.__name__ else {}
        yield f"augmentation.{cls.__name__}", functools.partial(on_images, cls, *arguments, **chance)
    for cls in (a.ImageSequential, a.AugmentationSequential):
        yield f"augmentation.{cls.__name__}", functools.partial(on_images, lambda cls=cls: cls(*steps()))
