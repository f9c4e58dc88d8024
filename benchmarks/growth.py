"""Time and working memory of each program, at its usual size and at ten times that, beside eager's."""

import functools
import threading

import torch

from peers import COMPILERS, run
from programs import BENCHMARKS
from timing import Job, added_megabytes, empty_caches, race

CONTENDERS = ("eager", "rushlight")


def on_a_new_thread(job: Job) -> None:
    """A thread keeps its arena between calls, which would hide it."""
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()


def main() -> None:
    with empty_caches():
        for title, make in BENCHMARKS.items():
            cells: dict[str, list[str]] = {name: [] for name in CONTENDERS}
            for scale in (1, 10):
                torch.manual_seed(0)
                case = make(scale)
                jobs = {name: functools.partial(run, COMPILERS[name](case), case) for name in CONTENDERS}
                for name, seconds in race(jobs).items():
                    megabytes = added_megabytes(functools.partial(on_a_new_thread, jobs[name]))
                    cells[name].append(f"{seconds * 1e3:9.3f} ms {megabytes:6.1f} MB")
            for name, row in cells.items():
                print(f"{title:16}{name:10}{'  ->'.join(row)}", flush=True)


if __name__ == "__main__":
    main()
