"""Pretrained models from transformers, which are downloaded, and a decoding loop with its own cache."""

import torch
from torch import nn
from transformers import (
    BertModel,
    GPT2LMHeadModel,
    T5ForConditionalGeneration,
    WhisperForConditionalGeneration,
)

TITLE = "transformers (pretrained)"
TARGET = 1.0
RELATIVE = 1e-4


def tokens(batch, length):
    return torch.randint(100, 5000, (batch, length))


def padded(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[1:, length // 2 :] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask}


class GreedyDecoder(nn.Module):
    """Feeds the model one token at a time, with the key-value cache that the model itself returns."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, prompt, most_tokens):
        text, latest, cache = prompt, prompt, None
        for _ in range(most_tokens):
            output = self.model(input_ids=latest, past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            latest = output.logits[:, -1].argmax(-1, keepdim=True)
            text = torch.cat([text, latest], dim=1)
            if (latest == self.model.config.eos_token_id).all():
                break
        return text


def mini_lm():
    model = BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return model, [padded(1, 6), padded(3, 11)]


def distilgpt2():
    return GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2"), [padded(1, 6), padded(2, 9)]


def greedy_decoding():
    return GreedyDecoder(distilgpt2()[0]).eval(), [(tokens(1, 4), 5), (tokens(2, 7), 3), (tokens(1, 1), 0)]


def t5():
    model = T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    return model, [padded(n, 4 * n) | {"decoder_input_ids": tokens(n, n + 2)} for n in (1, 2)]


def whisper():
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    return model, [
        {"input_features": torch.randn(n, 80, 3000), "decoder_input_ids": tokens(n, n + 2)} for n in (1, 2)
    ]


def entries():
    yield "all-MiniLM-L6-v2", mini_lm
    yield "distilgpt2", distilgpt2
    yield "distilgpt2 greedy decoding", greedy_decoding
    yield "t5-small", t5
    yield "whisper-tiny", whisper
