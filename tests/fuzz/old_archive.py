"""Fuzzes `rushlight.convert` with libFuzzer: `old_archive.py [FLAGS] CORPUS_FOLDER`.

An input is a zip file, or else a list of entries that is zipped first, so that a mutation gets past the CRCs.
Converting must give an ArchiveError, or a module that can be saved and loaded.
"""

import contextlib
import io
import random
import re
import sys
import warnings
from pathlib import Path

import atheris
import torch

with atheris.instrument_imports(include=["rushlight._torchscript", "rushlight._files.loaded"]):
    import rushlight

sys.path.insert(0, str(Path(__file__).parents[1]))
from torchscript.archives import old_entries, unzipped, zipped

SEPARATOR = b"\xfe\xfd\xfc"
TOKEN = re.compile(rb'"[^"\n]*"|[\w.]+|\S')
RESTATED = Path(rushlight.__file__).with_name("_torchscript") / "restated"
NAMES = re.findall(rb"(?m)^def (\w+)", b"".join(path.read_bytes() for path in sorted(RESTATED.iterdir())))
WORDS = [b"torch." + name for name in NAMES] + [b"ops.prim." + name for name in NAMES]
WORDS += (
    b"None True 0 -1 2.5 inf 9223372036854775807 [] () {} self Tensor int float str Any List[int]".split()
)
WORDS += b'Optional[Tensor] Dict[str,Any] Tuple[()] CONSTANTS.c0 uninitialized(Tensor) "{}" 1j'.split()


def joined(entries):
    kept = [(name, content) for name, content in entries.items() if not name.endswith("debug_pkl")]
    return SEPARATOR.join(name.encode() + b"\n" + content for name, content in kept)


def split(data):
    parts = (part.partition(b"\n") for part in data.split(SEPARATOR))
    return {name.decode(errors="replace").replace("\0", ""): content for name, _, content in parts}


def seeds():
    yield zipped(old_entries()).getvalue()
    yield joined(old_entries())
    if not hasattr(torch.jit, "_script"):
        return
    from torchscript import peer, test_language, test_modules

    modules = [test_language.Holder, test_language.Picker, test_language.Forking, test_language.Defaults]
    for module in [*modules, test_modules.Packed, test_modules.WithProperty, test_modules.Weights]:
        yield joined(unzipped(peer.saved(peer.script(module()))))


def mutate_code(code, choices):
    """By tokens and lines, since code with a changed byte seldom parses."""
    lines, tokens = code.split(b"\n"), list(TOKEN.finditer(code))
    if choices.random() < 0.25 or not tokens:
        line, place = choices.choice(lines), choices.randrange(len(lines))
        margin = lines[place][: len(lines[place]) - len(lines[place].lstrip())]
        lines[place : place + choices.randrange(2)] = [margin + line.lstrip()] * choices.randrange(2)
        return b"\n".join(lines)
    words = [token for token in tokens if len(token[0]) > 1 or token[0].isalnum()] or tokens
    old = choices.choice(words)
    new = choices.choice([choices.choice(WORDS), choices.choice(words)[0]])
    new = choices.choice([new, new, new, b"%s(%s)" % (new, old[0]), b"%s, %s" % (old[0], new)])
    return code[: old.start()] + new + code[old.end() :]


def mutate(data, longest, seed):
    choices = random.Random(seed)
    if data.startswith(b"PK") or choices.random() < 0.05:
        return atheris.Mutate(data, longest)
    entries = split(data)
    name = choices.choice(
        [name for name in entries if name.endswith((".py", "data.pkl"))] * 9 + list(entries)
    )
    if name.endswith(".py") and choices.random() < 0.9:
        entries[name] = mutate_code(entries[name], choices)
    else:
        entries[name] = atheris.Mutate(entries[name], len(entries[name]) + 64)
    return joined(entries)[:longest]


def convert(data):
    try:
        file = io.BytesIO(data) if data.startswith(b"PK") else zipped(split(data))
    except ValueError:
        return  # A name that no zip file can hold.
    with contextlib.suppress(rushlight.ArchiveError):
        saved = io.BytesIO()
        rushlight.save(rushlight.convert(file), saved)
        rushlight.load(io.BytesIO(saved.getvalue()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folders = [Path(argument) for argument in sys.argv[1:] if Path(argument).is_dir()]
    for number, content in enumerate(seeds() if folders else ()):
        (folders[0] / f"seed-{number}").write_bytes(content)
    atheris.Setup(sys.argv, convert, custom_mutator=mutate)
    atheris.Fuzz()
