"""Modules that only call a pretrained model's own `generate`. The models are downloaded."""

import copy
import functools
import subprocess
import sys
import tempfile

import torch
from scipy import signal
from scipy.io import wavfile
from torch import nn
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    WhisperForConditionalGeneration,
    WhisperProcessor,
)

TITLE = "transformers (`generate`, also from `rushlight-run`)"
TARGET = 1.0
FROM_CPP = True

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = {"Name a colour.": 6, "Why does the moon seem to change its shape during a month?": 14, "Hi": 1}
EAR, SAMPLE_RATE = "openai/whisper-tiny", 16000
SENTENCES = (
    "Thank you very much for your attention.",
    "Please open the window.",
    "One, two, three, four, five.",
)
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


def spoken(text):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["espeak-ng", "-v", "en-us", "-s", "140", "-w", f"{folder}/speech.wav", text], check=True
        )
        rate, samples = wavfile.read(f"{folder}/speech.wav")
    return signal.resample_poly(samples / 2**15, SAMPLE_RATE, rate)


def transcription(options):
    processor, model = (
        WhisperProcessor.from_pretrained(EAR),
        WhisperForConditionalGeneration.from_pretrained(EAR),
    )

    def features(*texts):
        sounds = [spoken(text) for text in texts]
        return processor(sounds, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    calls = [(features(SENTENCES[0]), 12), (features(*SENTENCES[1:]), 16)]
    heard = processor.batch_decode(copy.deepcopy(model).generate(calls[0][0]), skip_special_tokens=True)[0]
    if "your attention" not in heard:
        # Any error would only have the entry skipped.
        sys.exit(f"eager does not understand the speech: it hears {heard!r}")
    return Generator(model, options).eval(), calls


def entries():
    for way, options in WAYS.items():
        yield f"SmolLM2-135M {way}", functools.partial(chat, options)
        yield f"whisper-tiny {way}", functools.partial(transcription, options)
