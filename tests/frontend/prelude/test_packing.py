"""`struct` on run-time floats."""

import struct

import pytest

import rushlight
from oracle import reloaded


def test_packing_and_unpacking_rounds_to_single_precision():
    def rounded(number):
        return struct.unpack("f", struct.pack("f", number)), struct.unpack("<h", struct.pack("<H", 65535))

    compiled = rushlight.script(rounded, (0.5,))
    for number in (0.1, -1e-50, 3):
        assert compiled(number) == reloaded(compiled)(number) == rounded(number)


def test_the_bytes_themselves_are_refused():
    with pytest.raises(rushlight.CompileError, match="exist only in Python"):
        rushlight.script(lambda number: struct.unpack("i", struct.pack("f", number)), (0.5,))
