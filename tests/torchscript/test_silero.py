"""A published model whose source is not: the voice detector of the silero-vad package."""

import importlib.util
import math
import os
from pathlib import Path

import pytest
import torch

import rushlight
import standalone
from programs import build_host, run
from torchscript import peer
from torchscript.peer import pytestmark  # noqa: F401

#: The first three formants of some vowels, in hertz.
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410), (530, 1840, 2480), (300, 870, 2240)]


def recording(rate):
    """Half a second of hiss, then sung syllables until the end: the harmonics of a voice, under formants."""
    time = torch.arange(2 * rate, dtype=torch.float64) / rate
    pitch = 130 + 25 * torch.sin(2 * math.pi * 1.3 * time)
    harmonics = torch.arange(1, 26)[:, None]
    formants = torch.tensor(VOWELS)[(4 * time).long() % len(VOWELS)].T[:, None]
    loudness = (1 / (1 + ((harmonics * pitch - formants) / 90) ** 2)).sum(0) / harmonics.sqrt()
    voice = (loudness * torch.sin(2 * math.pi * harmonics * pitch.cumsum(0) / rate)).sum(0)
    syllables = torch.sin(4 * math.pi * (time - 0.01)).abs().sqrt() * (time > 0.5)
    hiss = torch.randn(len(time), generator=torch.Generator().manual_seed(0))
    return (0.2 * voice * syllables + 0.002 * hiss).float()


@pytest.fixture(scope="module")
def old_file():
    package = importlib.util.find_spec("silero_vad")
    assert package is not None, "run `make setup`"
    return Path(package.origin).parent / "data/silero_vad.jit"


@torch.no_grad()
def test_it_streams_from_cpp_with_torchscripts_probabilities(old_file, tmp_path):
    rushlight.convert(old_file).save(tmp_path / "detector.rush")
    host, original = build_host("tests/torchscript/streaming_host.cpp", tmp_path), peer.load(old_file)
    for rate, chunk, mode in [(16000, 512, "always"), (8000, 256, "off")]:
        samples = recording(rate)
        samples.numpy().tofile(tmp_path / "samples")
        environment = {**os.environ, "RUSHLIGHT_NATIVE": mode}
        result = run(host, tmp_path / "detector.rush", tmp_path / "samples", rate, chunk, env=environment)
        assert result.returncode == 0, result.stderr
        chunks = samples.unfold(0, chunk, chunk)
        fresh, unreset = ([original(one, rate).item() for one in chunks] for _ in range(2))
        assert min(fresh) < 0.1 and max(fresh) > 0.9
        assert fresh != pytest.approx(unreset, abs=0.01)
        assert list(map(float, result.stdout.split())) == pytest.approx(fresh * 2, abs=1e-4)


@torch.no_grad()
def test_its_other_methods_and_its_errors(old_file):
    converted, original = rushlight.convert(old_file), peer.load(old_file)
    batch = recording(16000)[6000:].view(2, -1)
    torch.testing.assert_close(
        converted.audio_forward(batch, 16000), original.audio_forward(batch, 16000), atol=1e-4, rtol=0
    )
    with pytest.raises(ValueError, match=r"Supported sampling rates: \[8000, 16000\]"):
        converted(batch, 44100)


@torch.no_grad()
def test_it_builds_into_a_library_that_never_allocates(old_file, tmp_path):
    rushlight.convert(old_file).save(tmp_path / "detector.rush")
    methods = {"forward": ["float32[1,512]", "int"], "reset_states": []}
    library = standalone.build(rushlight.load(tmp_path / "detector.rush"), methods, tmp_path)
    assert library.is_bounded
    original, chunks = peer.load(old_file), recording(16000).unfold(0, 512, 512)[:, None]
    wanted = [original(one, 16000).item() for one in chunks]
    with library.start() as model:
        for _ in range(2):
            assert [model(one, 16000).item() for one in chunks] == pytest.approx(wanted, abs=1e-4)
            model.call("reset_states")
        with pytest.raises(standalone.LibraryError, match="RAISED: vad_annotator.py:.*ValueError"):
            model(chunks[0], 44100)
