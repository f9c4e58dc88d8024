"""The zip file around an archive's code, pickles, storages and extra files."""

from __future__ import annotations

import os
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import torch

from .._core import ArchiveError
from .errors import damaged, past_limit

VERSIONS = range(3, 11)

#: torch compresses only code, and that shrinks about tenfold.
_MOST_INFLATION = 50
_FREE_INFLATION = 64 << 20
_MOST_ENTRIES = 1_000_000
_CHUNK = 1 << 22
#: What `zipfile` raises for one damaged field or another.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_OTHER_FILES = (
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (b'{"__metadata__":{"rushlight.', "a rushlight file already; open it with rushlight.load"),
    (b"<!doctype html", "an HTML page, such as a failed download leaves"),
    (b"<html", "an HTML page, such as a failed download leaves"),
    (b"ptmf", "a flatbuffer for PyTorch Mobile, which holds no source code"),
    (b"\x80\x02\x8a\x0a", "a torch.save file, which holds no program"),
)


def _refuse_other_file(start: bytes) -> None:
    if start.startswith(b"PK"):
        return
    for mark, what in _OTHER_FILES:
        if mark in start.lower():
            raise ArchiveError(f"this is {what}")
    raise ArchiveError("this is not a TorchScript archive" if start else "the file is empty")


class Container:
    """Entries go by their names below the one folder that holds them all."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        _refuse_other_file(file.read(64))
        size = file.seek(0, os.SEEK_END) - start
        try:
            with warnings.catch_warnings(action="ignore"):
                self._zip = zipfile.ZipFile(file)
        except _ZIP_ERRORS as error:
            raise damaged(f"its zip directory cannot be read ({error})") from None
        self._entries = self._index(size)
        self._unread = dict(self._entries)
        self._require_program()
        self.version = self._read_version()
        order = self.read("byteorder", 16) if "byteorder" in self._entries else b"little"
        if order not in (b"little", b"big"):
            raise damaged(f"its byte order is {order!r}")
        self.byte_order = order.decode()

    def _index(self, size: int) -> dict[str, zipfile.ZipInfo]:
        listed = self._zip.infolist()
        if len(listed) > _MOST_ENTRIES:
            raise past_limit(f"it has more than {_MOST_ENTRIES} entries")
        inflated = sum(entry.file_size for entry in listed)
        if inflated > _FREE_INFLATION + _MOST_INFLATION * size:
            raise past_limit(f"its {size} bytes claim to inflate to {inflated}")
        files = [entry for entry in listed if not (entry.filename.endswith("/") and entry.file_size == 0)]
        entries = {entry.filename.partition("/")[2]: entry for entry in files}
        if len(entries) != len(files) and "constants.pkl" in entries:
            raise damaged("two of its entries have one name")
        return entries

    def _require_program(self) -> None:
        if "constants.pkl" in self._entries:
            return
        if "model.json" in self._entries:
            raise ArchiveError(
                "this archive is from PyTorch 1.2 or earlier, whose format cannot be converted"
            )
        if "archive_format" in self._entries:
            raise ArchiveError("this is a torch.export archive, not a TorchScript archive")
        if "data.pkl" in self._entries and not self.names_under("code/"):
            raise ArchiveError("this is a torch.save file, such as a state_dict, which holds no program")
        raise ArchiveError("this zip file is not a TorchScript archive: it has no constants.pkl")

    def _read_version(self) -> int:
        text = self.read(".data/version" if ".data/version" in self._entries else "version", 16).strip()
        if not text.isdigit():
            raise damaged(f"its version is {text!r}")
        if int(text) not in VERSIONS:
            raise ArchiveError(
                f"this TorchScript archive has format version {int(text)}, "
                f"and only versions {VERSIONS[0]} to {VERSIONS[-1]} can be converted"
            )
        return int(text)

    def names_under(self, folder: str) -> list[str]:
        return [name for name in self._entries if name.startswith(folder)]

    def size_of(self, name: str) -> int:
        if name not in self._entries:
            raise damaged(f"it has no entry '{name}'")
        return self._entries[name].file_size

    def _chunks(self, name: str) -> Iterator[bytes]:
        """Exactly as many bytes as the directory promises. The last read checks the CRC."""
        missing = self.size_of(name)
        entry = self._entries[name]
        self._unread.pop(name, None)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(f"'{name}' is compressed in a way that torch never uses")
        try:
            with self._zip.open(entry) as stream:
                while chunk := stream.read(_CHUNK):
                    missing -= len(chunk)
                    yield chunk
        except _ZIP_ERRORS as error:
            raise damaged(f"'{name}' cannot be read ({error})") from None
        if missing:
            raise damaged(f"'{name}' is cut short")

    def read(self, name: str, limit: int | None = None) -> bytes:
        if limit is not None and self.size_of(name) > limit:
            raise past_limit(f"'{name}' is longer than {limit} bytes")
        return b"".join(self._chunks(name))

    def read_tensor(self, name: str) -> torch.Tensor:
        """An entry's bytes, in memory that torch has aligned."""
        try:
            content = torch.empty(self.size_of(name), dtype=torch.uint8, device="cpu")
        except ArchiveError:
            raise
        except RuntimeError:
            raise past_limit(f"'{name}' does not fit in memory") from None
        filled = 0
        for chunk in self._chunks(name):
            content[filled : filled + len(chunk)] = torch.frombuffer(bytearray(chunk), dtype=torch.uint8)
            filled += len(chunk)
        return content

    def check_unread(self) -> None:
        """Damage to an entry's name shows only here: it would hide the entry from those who look for it."""
        for name in list(self._unread):
            for _ in self._chunks(name):
                pass
