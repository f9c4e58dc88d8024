"""Runs clang-tidy on a build's C++ files, in parallel, and skips those that passed and have not changed."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import ChainMap, defaultdict
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from shared_headers import Headers, choose, outside_headers

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ["clang-tidy-22", "clang-tidy-21", "clang-tidy-20", "clang-tidy-19", "clang-tidy"]
#: A heap of huge pages saves about a seventh of clang-tidy's time.
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ}


def with_project_headers(source: Path) -> list[Path]:
    found = [source]
    for path in found:
        for name in re.findall(r'^#include "(.+)"', path.read_text(encoding="utf-8"), re.MULTILINE):
            candidates = (folder / name for folder in (path.parent, ROOT / "src", ROOT / "include"))
            found += [header for header in candidates if header.is_file() and header not in found]
    return found


def prepare_commands(build: Path) -> dict[Path, str]:
    """Copies them without the build's precompiled headers, so that each file must include what it uses."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    for entry in entries:
        entry["command"] = re.sub(r" (-Xclang )?-include(-pch)? (-Xclang )?\S+", "", entry["command"])
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy" / "compile_commands.json").write_text(json.dumps(entries), encoding="utf-8")
    return {Path(entry["file"]).resolve(): entry["command"] for entry in entries}


def mark_of(program: str, build: Path, source: Path, command: str) -> Path:
    """The file that exists once this source has passed as it is now."""
    digest = hashlib.sha256(f"{program} {command}".encode())
    for path in [ROOT / ".clang-tidy", *with_project_headers(source)]:
        digest.update(path.read_bytes())
    return build / "tidy" / digest.hexdigest()


def precompile(program: str, commands: dict[Path, str], folder: Path, pool: Executor) -> dict[Path, Path]:
    """A precompiled header for each file that shares enough with others."""
    # Only the Clang of clang-tidy's own version writes headers that it can read.
    compiler = Path(program).resolve().with_name("clang++")
    groups: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for source, command in commands.items():
        if source.suffix == ".cpp" and compiler.exists():
            groups[tuple(shlex.split(command.partition(" -o ")[0])[1:])].append(source)
    users: defaultdict[tuple[tuple[str, ...], Headers], list[Path]] = defaultdict(list)
    for flags, sources in groups.items():
        for source, headers in choose({one: outside_headers(one, flags) for one in sources}, flags).items():
            users[flags, headers].append(source)

    def build(number: int, key: tuple[tuple[str, ...], Headers]) -> dict[Path, Path]:
        flags, headers = key
        text, output = folder / f"{number}.h", folder / f"{number}.pch"
        text.write_text("".join(f"#include <{name}>\n" for name in sorted(headers)), encoding="utf-8")
        options = [*flags, "-fpch-instantiate-templates", "-xc++-header", str(text), "-o", str(output)]
        result = subprocess.run([compiler, *options], capture_output=True, env=ENVIRONMENT)
        return dict.fromkeys(users[key], output) if result.returncode == 0 else {}

    return dict(ChainMap(*pool.map(build, range(len(users)), users)))


def check(program: str, build: Path, source: Path, precompiled: Path | None) -> bool:
    options = ["--extra-arg=-include-pch", f"--extra-arg={precompiled}"] if precompiled else []
    command = [program, "--quiet", *options, "-p", str(build / "tidy"), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    if result.returncode == 0:
        return True
    if precompiled:
        # The header itself may be at fault.
        return check(program, build, source, None)
    print(result.stdout or result.stderr, end="", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        parser.error("clang-tidy is not installed; run `make setup`")

    commands = prepare_commands(options.build)
    sources = [file for file in commands if any(file.is_relative_to(p.resolve()) for p in options.paths)]
    sources = [file for file in sources if not file.is_relative_to(options.build.resolve())]
    if not sources:
        parser.error("the build compiles no file there")
    marks = {file: mark_of(program, options.build, file, commands[file]) for file in sources}
    changed = {file: commands[file] for file in sources if not marks[file].exists()}
    with ThreadPoolExecutor(options.jobs) as pool, tempfile.TemporaryDirectory() as folder:
        precompiled = precompile(program, changed, Path(folder), pool)

        def check_and_mark(file: Path) -> bool:
            if passes := check(program, options.build, file, precompiled.get(file)):
                marks[file].touch()
            return passes

        failures = list(pool.map(check_and_mark, changed)).count(False)
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} files pass")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
