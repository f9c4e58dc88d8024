"""Runs clang-tidy on a build's C++ files, in parallel, and skips those that passed and have not changed."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
    """Copies them without precompiled headers, so that each file must include what it uses."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    for entry in entries:
        entry["command"] = re.sub(r" (-Xclang )?-include(-pch)? (-Xclang )?\S+", "", entry["command"])
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy" / "compile_commands.json").write_text(json.dumps(entries), encoding="utf-8")
    return {Path(entry["file"]).resolve(): entry["command"] for entry in entries}


def check(program: str, build: Path, source: Path, command: str) -> bool:
    digest = hashlib.sha256(f"{program} {command}".encode())
    for path in [ROOT / ".clang-tidy", *with_project_headers(source)]:
        digest.update(path.read_bytes())
    passed = build / "tidy" / digest.hexdigest()
    if passed.exists():
        return True
    result = subprocess.run(
        [program, "--quiet", "-p", build / "tidy", source], capture_output=True, text=True, env=ENVIRONMENT
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    passed.touch()
    return True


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
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda file: check(program, options.build, file, commands[file]), sources))
    print(f"clang-tidy: {sum(outcomes)} of {len(outcomes)} files pass")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
