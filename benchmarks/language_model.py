"""The language model and the text that decoding.py gives to each contender, and how it scores them."""

import functools
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer_files import kept

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 128
#: As llama-perplexity does it: the text is cut into chunks, and the second half of each is scored.
CHUNKS, CHUNK, SCORED = 8, 512, 255

#: From a chunk to the logits that predict its last SCORED tokens.
Predictor = Callable[[Tensor], Tensor]


class Quality(NamedTuple):
    perplexity: float
    #: The mean Kullback-Leibler divergence from float32's distributions, which is far less noisy.
    divergence: float


class Contender(Protocol):
    def file_bytes(self) -> int:
        """The size of its file."""

    def seconds(self, prompt: list[int], times_prompt: bool) -> tuple[float, float]:
        """Up to the first new token, which need not be timed unless asked, and for STEPS more."""

    def quality(self) -> Quality: ...


@functools.cache
def model() -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval().requires_grad_(False)


@functools.cache
def tokenizer() -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(NAME)


def _write_text(path: Path) -> None:
    if not shutil.which("bible"):
        sys.exit("The text comes from Debian's package bible-kjv, which `make bench` installs.")
    verses = subprocess.check_output(["bible", "-f", "Acts16:1-28:31"], stdin=subprocess.DEVNULL, text=True)
    path.write_text(" ".join(re.sub(r"(?m)^\S+ ", "", verses).split()), encoding="utf-8")


def text_file() -> Path:
    """Paul's travels in the King James Bible, without the verses' numbers."""
    return kept("text.txt", _write_text)


@functools.cache
def tokens() -> list[int]:
    text = text_file().read_text(encoding="utf-8")
    return list(tokenizer().encode(text, add_special_tokens=False, verbose=False)[: CHUNKS * CHUNK])


def chunks() -> Tensor:
    return torch.tensor(tokens()).view(CHUNKS, CHUNK)


class Scoring(nn.Module):
    """The model as a Predictor."""

    def __init__(self) -> None:
        super().__init__()
        self.model = model()

    def forward(self, chunk: Tensor) -> Any:
        return self.model(chunk[None, :-1], use_cache=False, logits_to_keep=SCORED).logits[0]


def exact_logits() -> Tensor:
    """Eager's, in float32, for each chunk."""
    file = kept("logits.pt", lambda path: torch.save(torch.stack([*map(Scoring(), chunks())]), path))
    logits: Tensor = torch.load(file, mmap=True)
    return logits


def quality_of(predictions: Iterable[Tensor]) -> Quality:
    """Of what a Predictor gives for each chunk."""
    losses, divergences = [], []
    for chunk, logits, exact in zip(chunks(), predictions, exact_logits(), strict=True):
        given = logits.log_softmax(-1)
        losses.append(F.nll_loss(given, chunk[-SCORED:]).item())
        divergences.append(
            F.kl_div(given, exact.log_softmax(-1), reduction="batchmean", log_target=True).item()
        )
    return Quality(math.exp(statistics.fmean(losses)), statistics.fmean(divergences))


def kept_quality(peer: str, predict: Predictor) -> Quality:
    file = kept(f"{peer}.json", lambda path: path.write_text(json.dumps(quality_of(map(predict, chunks())))))
    return Quality(*json.loads(file.read_text()))
