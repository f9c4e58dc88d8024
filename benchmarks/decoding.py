"""Times a quantised language model's own `generate`, beside llama.cpp and CTranslate2, and scores a text."""

import argparse
import functools
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import LlamaForCausalLM

import rushlight
from contenders import in_precision, saved_bytes
from language_model import (
    NAME,
    SCORED,
    STEPS,
    Contender,
    Quality,
    Scoring,
    chunks,
    exact_logits,
    kept_quality,
    model,
    quality_of,
    tokenizer,
    tokens,
)
from limits import processor, seconds_to_read
from llama_peer import CONDA_FORGE, Llama
from peer_files import kept
from reporting import cell_table, write_section
from timing import SETTLE_SECONDS, hold_on_to_memory

PROMPT, LONG_PROMPT = 256, 2000
PARTS = ["short", "long", "quality"]


class Clocked(LlamaForCausalLM):  # type: ignore[misc]
    """A streamer would read the clock inside the loop, which would then not be that of a plain call."""

    def _prefill(self, *arguments: Any, **options: Any) -> Any:
        outputs = super()._prefill(*arguments, **options)
        self.prompt_done = time.perf_counter()
        return outputs


class Generating(nn.Module):
    """Gives the tokens, the seconds for the prompt and those for the rest."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Clocked.from_pretrained(NAME, dtype=torch.float32)
        self.model.prompt_done = 0.0

    def forward(self, prompt: Tensor, count: int) -> tuple[Tensor, float, float]:
        start = time.perf_counter()
        made = self.model.generate(prompt, min_new_tokens=count, max_new_tokens=count)
        return made, self.model.prompt_done - start, time.perf_counter() - self.model.prompt_done


@functools.cache
def generating() -> Any:
    return rushlight.script(Generating().eval(), (chunks()[:1, :PROMPT], STEPS + 1))


class ScoringWithCache(Scoring):
    """It keeps its cache, which `quantize` then rounds as it does that of `generate`."""

    def forward(self, chunk: Tensor) -> Any:
        made = self.model(chunk[None, :-1], use_cache=True, logits_to_keep=SCORED)
        return made.logits[0], [(layer.keys, layer.values) for layer in made.past_key_values.layers]


@functools.cache
def scoring() -> Any:
    return rushlight.script(ScoringWithCache().eval(), (chunks()[0],))


class Rushlight:
    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.warm: set[int] = set()

    @functools.cached_property
    def program(self) -> Any:
        return in_precision(generating(), self.precision)

    def file_bytes(self) -> int:
        return saved_bytes(self.program)

    def seconds(self, prompt: list[int], times_prompt: bool) -> tuple[float, float]:
        given = torch.tensor([prompt])
        if len(prompt) not in self.warm:
            self.warm.add(len(prompt))
            # A size that keeps coming gets a kernel of its own, which only the prompt has any use for.
            for _ in range(4 if times_prompt else 1):
                self.program(given, 8)
        made, first, rest = self.program(given, STEPS + 1)
        assert made.shape == (1, len(prompt) + STEPS + 1)
        return first, rest

    def quality(self) -> Quality:
        program = in_precision(scoring(), self.precision)
        return quality_of(program(chunk)[0] for chunk in chunks())


class CTranslate2:
    @functools.cached_property
    def folder(self) -> Path:
        from ctranslate2.converters import TransformersConverter

        return kept(
            "ctranslate2", lambda path: TransformersConverter(NAME).convert(path, None, "int8_float32", True)
        )

    @functools.cached_property
    def generator(self) -> Any:
        import ctranslate2

        generator = ctranslate2.Generator(
            str(self.folder), compute_type="int8", intra_threads=torch.get_num_threads()
        )
        generator.generate_batch(
            [self._pieces(tokens()[:PROMPT])], max_length=4, include_prompt_in_result=False
        )
        return generator

    @staticmethod
    def _pieces(prompt: list[int]) -> Any:
        return tokenizer().convert_ids_to_tokens(prompt)

    def file_bytes(self) -> int:
        return (self.folder / "model.bin").stat().st_size

    def seconds(self, prompt: list[int], times_prompt: bool) -> tuple[float, float]:
        generator, pieces = self.generator, self._pieces(prompt)
        times = [time.perf_counter()]
        generator.generate_batch(
            [pieces],
            max_length=STEPS + 1,
            min_length=STEPS + 1,
            include_prompt_in_result=False,
            callback=lambda _: times.append(time.perf_counter()),
        )
        assert len(times) == STEPS + 2
        return times[1] - times[0], times[-1] - times[1]

    def _logits(self, chunk: Tensor) -> Tensor:
        return torch.from_numpy(np.array(self.generator.forward_batch([chunk[:-1].tolist()])))[0, -SCORED:]

    def quality(self) -> Quality:
        return kept_quality("ctranslate2", self._logits)


def choices(builds: list[Path]) -> dict[str, Callable[[], Contender]]:
    def llamas(kind: str) -> dict[str, Callable[[], Contender]]:
        return {
            f"{build.name}-{kind}": functools.partial(Llama, build, kind) for build in [*builds, CONDA_FORGE]
        }

    def ours(*precisions: str) -> dict[str, Callable[[], Contender]]:
        return {f"rushlight-{one}": functools.partial(Rushlight, one) for one in precisions}

    eight_bits = ours("int8") | llamas("Q8_0") | {"ctranslate2-int8": CTranslate2}
    return eight_bits | ours("int4") | llamas("Q4_0") | ours("float32", "bfloat16", "float16")


#: The cells of a table, by contender and column.
Cells = dict[str, dict[str, str]]


def take_turns(contenders: dict[str, Contender], length: int, rounds: int) -> dict[str, tuple[float, float]]:
    """The medians of what `Contender.seconds` gives."""
    taken: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(SETTLE_SECONDS)
            first, rest = contender.seconds(tokens()[:length], times_prompt=length == PROMPT)
            taken[name].append((first, rest))
            print(f"{name} after {length} tokens: {STEPS / rest:.1f} a second", file=sys.stderr, flush=True)
    return {
        name: (statistics.median(first for first, _ in pairs), statistics.median(rest for _, rest in pairs))
        for name, pairs in taken.items()
    }


def add_speeds(cells: Cells, contenders: dict[str, Contender], parts: list[str], rounds: int) -> None:
    short = take_turns(contenders, PROMPT, rounds) if "short" in parts else {}
    long = take_turns(contenders, LONG_PROMPT, max(rounds - 1, 1)) if "long" in parts else {}
    float32_bytes = sum(weight.nbytes for weight in model().parameters())
    for name, (first, rest) in short.items():
        size = contenders[name].file_bytes()
        least = seconds_to_read(size)
        cells[name] |= {
            "File / float32": f"{size / float32_bytes:.3f}",
            "Prompt": f"{PROMPT / first:.0f}",
            "Decoding": f"{STEPS / rest:.1f}",
            "Share of bandwidth": f"{least * STEPS / rest:.0%} of {size / least / 1e9:.0f} GB/s",
        }
    for name, (_, rest) in long.items():
        cells[name][f"Decoding at {LONG_PROMPT:,}"] = f"{STEPS / rest:.1f}"
        if name in short:
            cells[name]["Slower by"] = f"{rest / short[name][1]:.2f}"


def add_qualities(cells: Cells, contenders: dict[str, Contender]) -> None:
    qualities = {name: contender.quality() for name, contender in contenders.items()}
    qualities["eager-float32"] = quality_of(exact_logits())
    for name, quality in qualities.items():
        cells.setdefault(name, {})["Perplexity"] = f"{quality.perplexity:.3f}"
        cells[name]["KL divergence"] = f"{quality.divergence:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+", metavar="CONTENDER", help="the default is those of 8 and 4 bits")
    parser.add_argument(
        "--llama",
        nargs="+",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="more builds of llama.cpp",
    )
    parser.add_argument("--rounds", type=int, default=3, help="the long prompt gets one fewer")
    parser.add_argument("--write", action="store_true", help="fill in docs/speed.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ.setdefault("RUSHLIGHT_NATIVE", "always")
    hold_on_to_memory()
    known = choices(options.llama)
    names = options.only or [name for name in known if "float" not in name]
    if not known.keys() >= set(names):
        parser.error(f"the contenders are {', '.join(known)}")
    contenders = {name: known[name]() for name in names}
    cells: Cells = {name: {} for name in contenders}
    add_speeds(cells, contenders, options.parts, options.rounds)
    if "quality" in options.parts:
        add_qualities(cells, contenders)
    text = f"On {processor()}, with speeds in tokens a second:\n\n{cell_table('Contender', cells)}\n"
    print(f"\n{text}")
    if options.write:
        write_section("decoding", text)


if __name__ == "__main__":
    main()
