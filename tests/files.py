"""Reads and edits `.rush` files by the letter of docs/format.md, with none of rushlight's own code."""

import json
import struct

import xxhash

OPENING = b'{"__metadata__":{"rushlight.checksum":"'
_CHECKSUMMED_FROM = 8 + len(OPENING) + 16


def split(content):
    """The header after its checksum, and the data."""
    end = 8 + struct.unpack("<Q", content[:8])[0]
    return content[_CHECKSUMMED_FROM:end].rstrip(b" "), content[end:]


def seal(rest, data):
    rest += b" " * (-(_CHECKSUMMED_FROM + len(rest)) % 64)
    header = OPENING + xxhash.xxh3_64_hexdigest(rest).encode() + rest
    return struct.pack("<Q", len(header)) + header + data


def edited(content, old, new):
    """The file with a change to its header, and a checksum that fits."""
    rest, data = split(content)
    assert old in rest
    return seal(rest.replace(old, new), data)


def metadata(content):
    return json.loads(OPENING + split(content)[0])["__metadata__"]


def with_parts(content, program=None, **manifest):
    """The file with another program, or with other members in its manifest."""
    rest, data = split(content)
    header = json.loads(OPENING + rest)
    texts = header["__metadata__"]
    texts["rushlight.program"] = program or texts["rushlight.program"]
    texts["rushlight.manifest"] = json.dumps(json.loads(texts["rushlight.manifest"]) | manifest)
    return seal(json.dumps(header, separators=(",", ":")).encode()[len(OPENING) :], data)
