"""All the base models in transformers' auto classes, with small random configs."""

import functools

from transformers import AutoModel
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from small_transformers import build, warm_up

TITLE = "transformers (base models)"
TARGET = 0.9
RELATIVE = 1e-3


def entries():
    warm_up()
    for model_type in MODEL_MAPPING_NAMES:
        yield model_type, functools.partial(build, AutoModel, model_type)
