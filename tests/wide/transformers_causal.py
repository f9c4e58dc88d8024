"""All the causal language models in transformers' auto classes, with small random configs."""

import functools

from transformers import AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from small_transformers import build, warm_up

TITLE = "transformers (causal language models)"
TARGET = 0.9
RELATIVE = 1e-4


def entries():
    warm_up()
    for model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        yield model_type, functools.partial(build, AutoModelForCausalLM, model_type)
