"""Whatever befalls a real file, loading it is an ArchiveError."""

import io
import random
from pathlib import Path

import pytest
import torchvision

import rushlight

COUNT = 10_000


def corrupt(content, draw):
    start = draw.randrange(len(content))
    length = draw.choice([1, 2, 8, 64, 512, 4096])
    before, part, after = content[:start], content[start : start + length], content[start + length :]
    return draw.choice(
        [
            lambda: before + bytes([part[0] ^ 1 << draw.randrange(8)]) + part[1:] + after,
            lambda: before + draw.randbytes(len(part)) + after,
            lambda: before + bytes(len(part)) + after,
            lambda: before + part[::-1] + after,
            lambda: before + part + part + after,
            lambda: before + after + part,
            lambda: before + after,
            lambda: before,
            lambda: part + after,
            # As a transfer in text mode does.
            lambda: before + (part + after).replace(b"\n", b"\r\n"),
        ]
    )()


@pytest.fixture(scope="module")
def real_files():
    file = io.BytesIO()
    rushlight.save(rushlight.script(torchvision.models.squeezenet1_1().features[:5]), file)
    return [file.getvalue(), *map(Path.read_bytes, sorted(Path(__file__).parent.glob("version_1/*.rush")))]


def test_random_corruptions(real_files):
    draw, refused = random.Random(0), 0
    assert len(real_files) > 1
    while refused < COUNT:
        good = draw.choice(real_files)
        if (bad := corrupt(good, draw)) == good:
            continue
        with pytest.raises(rushlight.ArchiveError):
            rushlight.load(io.BytesIO(bad))
        refused += 1
