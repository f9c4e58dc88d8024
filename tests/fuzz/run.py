"""Runs libFuzzer on each parser: `run.py BUILD SECONDS [NAME...]`."""

import io
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from files import metadata, split

TESTS = Path(__file__).parents[1]
KEPT = [path.read_bytes() for path in sorted(TESTS.glob("archive/version_1/*.rush"))]


def archive_seeds():
    return [b"\0".join(split(content)) for content in KEPT]


def ir_seeds():
    programs = [metadata(content)["rushlight.program"] for content in KEPT]
    return [text.encode() for text in programs + [path.read_text() for path in TESTS.glob("passes/*.ir")]]


def npy_seeds():
    block = np.arange(6).reshape(2, 3)
    for number, array in enumerate([block, block.T.astype(">c8"), block[:0].astype("f2"), np.array(True)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
        yield file.getvalue()


SEEDS = {"archive": archive_seeds, "ir": ir_seeds, "npy": npy_seeds, "old_archive": list}


def write_dictionary(path):
    """The words of the IR's specification and of the seeds, which mutation would take long to spell."""
    text = (TESTS.parent / "src/ir/ops.def").read_bytes() + b" ".join(archive_seeds())
    words = sorted(set(re.findall(rb"[A-Za-z_]{3,24}(?:::\w{1,24})?", text)))
    path.write_bytes(b"".join(b'"%s"\n' % word for word in words))


def fuzz(build, seconds, name):
    folder = build / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    script = Path(__file__).with_name(f"{name}.py")
    command = [sys.executable, script] if script.exists() else [build / "bin" / f"fuzz-{name}"]
    if name in ("archive", "ir"):
        write_dictionary(folder / "words")
        command.append(f"-dict={folder / 'words'}")
    command += [
        f"-max_total_time={seconds}",
        "-timeout=20",
        "-rss_limit_mb=4096",
        f"-artifact_prefix={folder}/",
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "UBSAN_OPTIONS": "print_stacktrace=1"}
    with open(folder / "log", "wb") as log:
        result = subprocess.run([*command, folder / "corpus"], stdout=log, stderr=log, env=environment)
    last_line = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {last_line if result.returncode == 0 else f'FAILED, see {folder}/log'}", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    build, seconds, *names = sys.argv[1:]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda name: fuzz(Path(build), seconds, name), names or SEEDS))
    sys.exit(0 if all(clean) else 1)
