"""llama.cpp as a contender in decoding.py."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from language_model import NAME, SCORED, STEPS, Quality, kept_quality, model, tokenizer
from peer_files import FOLDER, kept

#: `make bench` installs it there.
CONDA_FORGE = FOLDER / "llama.cpp"
_TRIAL_STEPS = 16


def _run(*command: object, given: str = "") -> str:
    environment = os.environ | {"MKL_NUM_THREADS": str(torch.get_num_threads())}
    words = [str(word) for word in command]
    done = subprocess.run(words, input=given, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} has failed:\n{done.stderr[-2000:]}")
    return done.stdout


def _with_adjacent_pairs(weight: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates each row of a head with its neighbour, and transformers with that half a head on."""
    return weight.view(heads, 2, -1, weight.shape[1]).transpose(1, 2).flatten(0, 2)


def _write_gguf(path: Path) -> None:
    import gguf
    from transformers.utils import cached_file

    config = model().config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    pieces = tokenizer().convert_ids_to_tokens(range(config.vocab_size))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(pieces)
    gguf.SpecialVocab(Path(cached_file(NAME, "tokenizer.json")).parent, load_merges=True).add_to_gguf(
        writer, quiet=True
    )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    # A tied weight is listed once.
    for name, weight in model().named_parameters():
        if heads := rotated.get(name.split(".")[-2]):
            weight = _with_adjacent_pairs(weight, heads)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _gguf_file(kind: str) -> Path:
    quantize = CONDA_FORGE / "bin" / "llama-quantize"
    return kept(f"{kind}.gguf", lambda path: _run(quantize, kept("F32.gguf", _write_gguf), path, kind))


class Llama:
    """Each speed is taken with flash attention on or off, whichever a short trial finds faster for it."""

    def __init__(self, build: Path, kind: str) -> None:
        self.build, self.kind = build.resolve(), kind
        library = self.build / "lib" / "libllama.so"
        if not library.exists():
            sys.exit(f"There is no {library}. `make bench` installs conda-forge's llama.cpp.")
        #: What was kept for one build is not taken for another's.
        self.stamp = f"{self.build.name}-{library.stat().st_mtime_ns}"
        self.flash: dict[tuple[int, int], bool] = {}

    def file_bytes(self) -> int:
        return _gguf_file(self.kind).stat().st_size

    def _compile_host(self, path: Path) -> None:
        libraries = [f"-L{self.build}/lib", f"-Wl,-rpath,{self.build}/lib", "-lllama", "-lggml"]
        _run(
            "cc",
            "-O2",
            Path(__file__).with_name("llama_host.c"),
            f"-I{self.build}/include",
            *libraries,
            "-o",
            path,
        )

    def _host(self, prompt: list[int], flash: bool, *job: object) -> str:
        host = kept(f"{self.stamp}.host", self._compile_host)
        settings = _gguf_file(self.kind), torch.get_num_threads(), int(flash)
        return _run(host, *settings, *job, given=" ".join(map(str, prompt)))

    def _time(self, prompt: list[int], steps: int, flash: bool) -> float:
        # The numbers in a cache do not change the time, so Q8_0 and Q4_0 share one.
        state = FOLDER / f"{self.stamp}-{len(prompt)}-{flash:d}.state"
        return float(self._host(prompt, flash, *(["steps", steps, state] if steps else ["prompt"])))

    def _time_at_best(self, prompt: list[int], steps: int) -> float:
        if (key := (len(prompt), steps)) not in self.flash:
            trial = functools.partial(self._time, prompt, min(steps, _TRIAL_STEPS))
            self.flash[key] = min((False, True), key=trial)
        return self._time(prompt, steps, self.flash[key])

    def seconds(self, prompt: list[int], times_prompt: bool) -> tuple[float, float]:
        return self._time_at_best(prompt, 0) if times_prompt else 0, self._time_at_best(prompt, STEPS)

    def _logits(self, chunk: Tensor) -> Tensor:
        with tempfile.NamedTemporaryFile() as file:
            self._host(chunk[:-1].tolist(), False, "logits", SCORED, file.name)
            return torch.from_numpy(np.fromfile(file.name, np.float32)).view(SCORED, -1)

    def quality(self) -> Quality:
        return kept_quality(f"{self.stamp}-{self.kind}", self._logits)
