"""Modules that only call a pretrained model's own `generate`. The models are downloaded."""

import functools

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer, WhisperForConditionalGeneration

TITLE = "transformers (`generate`, also from `rushlight-run`)"
TARGET = 1.0
FROM_CPP = True

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = {"Name a colour.": 6, "Why does the moon seem to change its shape during a month?": 14, "Hi": 1}
WAYS = {
    "greedy": {},
    "beams": {"num_beams": 3},
    "sampled": {"do_sample": True, "temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.1},
}


class Generator(nn.Module):
    def __init__(self, model, options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, prompt, most_tokens):
        return self.model.generate(prompt, max_new_tokens=most_tokens, **self.options)


def chat(options):
    tokenizer = AutoTokenizer.from_pretrained(CHAT)
    model = AutoModelForCausalLM.from_pretrained(CHAT, dtype=torch.float32)

    def tokens(text):
        message = [{"role": "user", "content": text}]
        return tokenizer.apply_chat_template(
            message, add_generation_prompt=True, return_tensors="pt"
        ).input_ids

    return Generator(model, options).eval(), [(tokens(text), most) for text, most in PROMPTS.items()]


def transcription(options):
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    calls = [(torch.randn(batch, 80, 3000) * 0.3, most) for batch, most in ((1, 4), (2, 9))]
    return Generator(model, options).eval(), calls


def entries():
    for way, options in WAYS.items():
        yield f"SmolLM2-135M {way}", functools.partial(chat, options)
        yield f"whisper-tiny {way}", functools.partial(transcription, options)
