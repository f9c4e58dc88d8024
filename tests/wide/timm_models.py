"""One small model of every timm family, with random weights, at two input sizes."""

import contextlib
import copy
import functools

import timm
import torch

from torchvision_models import awakened, images

TITLE = "timm (one small model of every family)"
TARGET = 0.95
WHOLE = 0.95
RELATIVE = 1e-4

#: A family that is not named here is tested on the first of its models.
SMALL = """
    eca_halonext26ts repvgg_a0 cait_xxs24_224 coat_lite_tiny convit_tiny convmixer_768_32 convnext_atto
    cpubone_nano crossvit_tiny_240 cs3darknet_s cspnext_tiny davit_tiny deit_tiny_distilled_patch16_224
    dla46x_c sequencer2d_s legacy_seresnet18
    edgenext_xx_small efficientformerv2_s0 tf_efficientnet_b0 emo_1m eva02_tiny_patch14_224
    fasternet_t0 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny hgnetv2_b0 hiera_tiny_224 sam2_hiera_tiny
    hrnet_w18_small iformer_t inception_next_atto lcnetv2_small levit_128s mambaout_femto
    maxvit_rmlp_pico_rw_256 poolformer_s12 gmlp_ti16_224 mobilenetv3_small_050 mobilenetv5_base
    mobilevit_xxs mvitv2_tiny nest_tiny nextvit_small nf_regnet_b0 pit_ti_224 qwen3_vit_88m rdnet_tiny
    regnety_002 res2net50_48w_2s resnet18 resnetv2_18 starnet_s050 swiftformer_xs
    swin_tiny_patch4_window7_224 swinv2_tiny_window8_256 swinv2_cr_tiny_224 tinynext_t tnt_s_patch16_224
    tresnet_m twins_svt_small visformer_tiny vit_tiny_patch16_224 vit_tiny_r_s16_p8_224
    vit_relpos_small_patch16_224 samvit_base_patch16_224 vitamin_small_224 ese_vovnet19b_slim_dw
    xcit_nano_12_p16_224
"""

#: These come only in large sizes, so they are built with fewer blocks.
SHALLOW = {"beit", "deepseek_vit", "gemma4_vit", "naflexvit", "qwen3_vit", "vision_transformer_sam"}


def takes(model, side):
    with contextlib.suppress(AssertionError, RuntimeError, ValueError), torch.no_grad():
        copy.deepcopy(model)(torch.rand(1, 3, side, side))
        return True
    return False


def build(family, name):
    """At a small size where the model takes one. A model that is tied to its size gets another batch."""
    config = timm.get_pretrained_cfg(name)
    options = {"depth": 2} if family in SHALLOW else {}
    model = awakened(timm.create_model(name, **options))
    side = config.input_size[-1]
    if not config.fixed_input_size and takes(model, 96):
        return model, images((1, 96, 96), (2, 128, 96))
    return model, images((1, side, side), (2, side, side))


def entries():
    for family in timm.list_modules():
        names = timm.list_models(module=family)
        name = next((name for name in SMALL.split() if name in names), names[0])
        yield name, functools.partial(build, family, name)
