"""Builds a language model's own `generate` into a C library, and links the program `chat` with it.

python build.py FOLDER --llama /opt/llama && FOLDER/chat FOLDER/tokenizer.gguf "Why is the sky blue?"
"""

from __future__ import annotations

import argparse
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

import rushlight

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The cache has room for the prompt and so many more. chat.c asks for no more than this.
MOST_NEW_TOKENS = 256


class Streamer:
    """`generate` gives it the prompt, and then each new token."""

    def __init__(self, emit: Callable[[int], None]) -> None:
        self.emit = emit
        self.is_past_prompt = False

    def put(self, tokens: Tensor) -> None:
        if self.is_past_prompt:
            self.emit(int(tokens))
        self.is_past_prompt = True

    def end(self) -> None:
        pass


class Chat(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, prompt: Tensor, most_tokens: int, emit: Callable[[int], None]) -> None:
        self.model.generate(
            prompt, max_new_tokens=most_tokens, streamer=Streamer(emit), repetition_penalty=1.1
        )


def write_library(folder: Path, precision: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    compiled = rushlight.script(Chat(model).eval(), (torch.tensor([[1, 100, 200]]), 2, lambda _: None))
    inputs = ["int64[1,n]", "int", "(int) -> None"]
    small = rushlight.quantize(compiled, precision)
    rushlight.build(small, folder, inputs, name="model", capacity=MOST_NEW_TOKENS)


def write_tokenizer(path: Path) -> None:
    """A file in llama.cpp's format that has the vocabulary and the chat template, and no weights."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    numbers = range(len(tokenizer))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(numbers))
    special = tokenizer.added_tokens_decoder
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in numbers]
    )
    files = Path(cached_file(MODEL, "tokenizer.json")).parent
    gguf.SpecialVocab(files, load_merges=True).add_to_gguf(writer, quiet=True)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def link(folder: Path, llama: Path) -> None:
    sources = [HERE / "chat.c", folder / "libmodel.a"]
    tokenizer = [f"-I{llama}/include", f"-L{llama}/lib", f"-Wl,-rpath,{llama}/lib", "-lllama"]
    flags = ["-O2", "-Wall", "-Wextra", "-fopenmp", f"-I{folder}", *tokenizer, "-lm"]
    subprocess.run(["cc", *sources, *flags, "-o", folder / "chat"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the library, the tokenizer and the program")
    parser.add_argument(
        "--llama", type=Path, required=True, help="the folder with llama.cpp's include and lib"
    )
    parser.add_argument("--precision", choices=["int8", "int4"], default="int8")
    options = parser.parse_args()
    if not (options.llama / "include" / "llama.h").is_file():
        parser.error(f"{options.llama} has no include/llama.h")
    write_library(options.folder, options.precision)
    write_tokenizer(options.folder / "tokenizer.gguf")
    link(options.folder, options.llama.resolve())
    print(f"Built {options.folder / 'chat'}")


if __name__ == "__main__":
    main()
