"""Chooses sets of other people's headers that are worth precompiling for clang-tidy.

A file gets only headers that it includes anyway, so it must still include what it uses. The project's own
headers are never among them, so each is checked as before.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Headers = frozenset[str]

INCLUDE = re.compile(r'^# *include ([<"])(.+?)[>"]', re.MULTILINE)
#: What a standard header adds, on average, to the others.
STANDARD_BYTES = 80_000
#: Precompiling takes about as long as this many files save.
FILES_TO_PAY = 3


def find(name: str, folders: Iterable[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def folders_after(option: str, flags: Sequence[str]) -> tuple[Path, ...]:
    """Written apart from the option, or joined to it."""
    pairs = itertools.pairwise([*flags, ""])
    return tuple(Path(flag.removeprefix(option) or then) for flag, then in pairs if flag.startswith(option))


@functools.cache
def includes_of(path: Path, only_first: bool) -> list[tuple[str, str]]:
    """The first are those before any macro or condition, which could change what a header means."""
    text = path.read_text(encoding="utf-8", errors="replace")
    return INCLUDE.findall(re.split(r"(?m)^# *(?:if|define)", text)[0] if only_first else text)


def outside_headers(source: Path, flags: Sequence[str]) -> Headers:
    """Those that the file names, or the project's headers that it includes."""
    folders = folders_after("-I", flags)
    ours, outside = [source], set()
    for path in ours:
        for bracket, name in includes_of(path, only_first=True):
            header = find(name, [path.parent, *folders] if bracket == '"' else folders)
            if header is None and bracket == "<":
                outside.add(name)
            elif header is not None and header not in ours:
                ours.append(header)
    return frozenset(outside)


@functools.cache
def sizes_under(name: str, folders: tuple[Path, ...]) -> dict[str, int]:
    """The bytes of a header and of each that it brings, as an estimate of the time to parse them."""
    sizes: dict[str, int] = {}
    waiting = [(name, folders)]
    for one, places in waiting:
        path = find(one, places)
        if str(path or one) in sizes:
            continue
        if path is None:
            sizes[one] = STANDARD_BYTES if one.isidentifier() else 0
        else:
            sizes[str(path)] = path.stat().st_size
            included = includes_of(path, only_first=False)
            waiting += [(inner, (path.parent, *folders)) for _, inner in included if ".." not in inner]
    return sizes


def choose(named: Mapping[Path, Headers], flags: Sequence[str]) -> dict[Path, Headers]:
    """For files with the same flags. It takes the set that saves the most, until none pays for itself."""
    folders = folders_after("-isystem", flags)

    def size(headers: Headers) -> int:
        sizes: dict[str, int] = {}
        for name in headers:
            sizes |= sizes_under(name, folders)
        return sum(sizes.values())

    common = {a & b for a, b in itertools.combinations_with_replacement(set(named.values()), 2)}
    users = {one: [file for file in named if one <= named[file]] for one in sorted(common, key=sorted)}
    sizes = {one: size(one) for one, files in users.items() if len(files) > FILES_TO_PAY}
    chosen: dict[Path, Headers] = {}
    saved = dict.fromkeys(named, 0)

    def gain(one: Headers) -> int:
        return sum(max(0, sizes[one] - saved[file]) for file in users[one]) - FILES_TO_PAY * sizes[one]

    while sizes and gain(best := max(sizes, key=gain)) > 0:
        for file in users[best]:
            if sizes[best] > saved[file]:
                chosen[file], saved[file] = best, sizes[best]
    return chosen
