"""Times all-MiniLM-L6-v2 and calibrated ResNet-50 in int8, beside ONNX Runtime's own int8."""

import argparse
import functools
import logging
import os
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import rushlight
from contenders import as_onnx, in_precision, onnx_session, saved_bytes
from language_model import text_file
from limits import processor
from peer_files import kept
from reporting import cell_table, write_section
from timing import hold_on_to_memory, race

Arguments = tuple[Tensor, ...]
Program = Callable[..., Tensor]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
#: The same weights, in the form of export whose attention ONNX Runtime's optimiser knows how to fuse.
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
PEER = "ONNX Runtime int8"
CONTENDERS = ["int8", "onnxruntime", "float32", "int4", "bfloat16", "float16"]
CALIBRATING_CROPS, CHECKED_CROPS = 18, 48


@dataclass
class Case:
    model: nn.Module
    #: The calls that are timed, by title.
    timed: dict[str, Arguments]
    #: The calls whose results are compared with float32's, and what is compared of them.
    checked: list[Arguments]
    features: Callable[[Tensor], Tensor]
    #: Writes ONNX Runtime's int8 file, with weights of 7 bits if asked.
    write_peer: Callable[[Path, bool], None]
    calibration: list[Arguments] | None = None
    classifies: bool = False


class Encoder(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained(MINILM, use_cache=False, add_pooling_layer=False)

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Any:
        return self.model(tokens, attention_mask=mask, token_type_ids=segments).last_hidden_state


def minilm() -> Case:
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    tokenizer, words = AutoTokenizer.from_pretrained(MINILM), text_file().read_text(encoding="utf-8").split()

    def passages(count: int, length: int, first: int = 0) -> Arguments:
        texts = [" ".join(words[i * length : (i + 1) * length]) for i in range(first, first + count)]
        batch = tokenizer(texts, truncation=True, max_length=length, return_tensors="pt")
        return batch.input_ids, batch.attention_mask, torch.zeros_like(batch.input_ids)

    def fuse(path: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        fused = optimize_model(cached_file(MINILM_ONNX, "onnx/model.onnx"), "bert", opt_level=0)
        assert fused.is_fully_optimized(), fused.get_fused_operator_statistics()
        fused.save_model_to_file(str(path))

    def write_peer(path: Path, seven_bits: bool) -> None:
        from onnx import TensorProto
        from onnxruntime.quantization import quantize_dynamic

        options = {"DefaultTensorType": TensorProto.FLOAT}
        source = kept("minilm.onnx", fuse)
        quantize_dynamic(source, path, per_channel=True, reduce_range=seven_bits, extra_options=options)

    timed = {f"minilm, {count} x {length}": passages(count, length) for count, length in [(1, 32), (8, 128)]}
    checked = [passages(1, 32, first) for first in range(64)] + [passages(8, 128)]
    return Case(Encoder().eval(), timed, checked, lambda states: states.mean(1), write_peer)


def crops(count: int) -> list[Arguments]:
    """Random parts of the three photographs that come with scikit-learn and matplotlib."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image
    from sklearn.datasets import load_sample_images
    from timm.data import create_transform

    photos = [
        *map(Image.fromarray, load_sample_images().images),
        Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))),
    ]
    crop = create_transform(224, is_training=True, scale=(0.3, 1), color_jitter=0)
    random.seed(0)
    torch.manual_seed(0)
    return [(crop(photos[i % len(photos)])[None],) for i in range(count)]


def resnet50() -> Case:
    import timm

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    images = crops(CALIBRATING_CROPS + CHECKED_CROPS)
    calibration, checked = images[:CALIBRATING_CROPS], images[CALIBRATING_CROPS:]

    def write_peer(path: Path, seven_bits: bool) -> None:
        from onnxruntime.quantization import QuantType, quantize_static

        source = kept("resnet50.onnx", lambda file: file.write_bytes(as_onnx(model, checked[0])))
        feeds = ({"x": image.numpy()} for (image,) in calibration)
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantize_static(
            source, path, reader, per_channel=True, reduce_range=seven_bits, activation_type=QuantType.QUInt8
        )

    return Case(
        model, {"resnet50": checked[0]}, checked, lambda logits: logits, write_peer, calibration, True
    )


CASES = {"minilm": minilm, "resnet50": resnet50}


def features_by(program: Program, case: Case) -> Tensor:
    return torch.cat([case.features(program(*arguments)) for arguments in case.checked])


def cosines(given: Tensor, exact: Tensor, case: Case) -> Tensor:
    if case.classifies:
        # What all logits share means nothing, and would make any two look alike.
        given, exact = given - given.mean(1, keepdim=True), exact - exact.mean(1, keepdim=True)
    return F.cosine_similarity(given, exact)


def by_onnx_runtime(name: str, case: Case, exact: Tensor) -> tuple[Program, int]:
    """Without VNNI, its sums of 8-bit weights can saturate. 7 bits are as fast, so the truer one is taken."""

    def load(seven_bits: bool) -> tuple[Program, int]:
        file = kept(f"{name}-{8 - seven_bits}-bits.onnx", lambda path: case.write_peer(path, seven_bits))
        session = onnx_session(file.read_bytes())
        names = [one.name for one in session.get_inputs()]

        def program(*arguments: Tensor) -> Tensor:
            feed = {key: value.numpy() for key, value in zip(names, arguments, strict=True)}
            return torch.from_numpy(session.run(None, feed)[0])

        return program, file.stat().st_size

    return max(
        map(load, (False, True)),
        key=lambda one: float(cosines(features_by(one[0], case), exact, case).mean()),
    )


def measure(name: str, chosen: list[str]) -> dict[str, dict[str, str]]:
    case = CASES[name]()
    exact = features_by(case.model, case)
    float32_bytes = sum(weight.nbytes for weight in case.model.parameters())
    compiled = rushlight.script(case.model, case.checked[-1])
    programs: dict[str, Program] = {}
    accuracy: dict[str, dict[str, str]] = {}
    for choice in chosen:
        if choice == "onnxruntime":
            title, (program, size) = PEER, by_onnx_runtime(name, case, exact)
        else:
            program = in_precision(compiled, choice, case.calibration if choice == "int8" else None)
            title, size = f"rushlight {choice}", saved_bytes(program)
        given = features_by(program, case)
        found = cosines(given, exact, case)
        programs[title] = program
        accuracy[title] = {
            "File / float32": f"{size / float32_bytes:.3f}",
            "Mean cosine": f"{found.mean():.4f}",
            "Least cosine": f"{found.min():.4f}",
        }
        if case.classifies:
            accuracy[title]["Same class"] = (
                f"{int((given.argmax(1) == exact.argmax(1)).sum())} of {len(exact)}"
            )
    cells = {}
    for call, arguments in case.timed.items():
        times = race({title: functools.partial(program, *arguments) for title, program in programs.items()})
        for title, seconds in times.items():
            cells[f"`{call}` by {title}"] = {"Milliseconds": f"{seconds * 1e3:.2f}"} | accuracy[title]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=f"any of {list(CASES)}")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS[:3])
    parser.add_argument("--write", action="store_true", help="fill in docs/speed.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.environ.setdefault("RUSHLIGHT_NATIVE", "always")
    hold_on_to_memory()
    with torch.no_grad():
        cells = {row: one for name in options.names for row, one in measure(name, options.only).items()}
    text = f"On {processor()}:\n\n{cell_table('Model', cells)}\n"
    print(f"\n{text}")
    if options.write:
        write_section("quantized", text)


if __name__ == "__main__":
    main()
