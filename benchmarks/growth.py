"""Time and working memory of each program, at its usual size and at ten times that, beside eager's.

Names on the command line pick the programs.
"""

import functools
import sys
import threading

import torch

from contenders import by_eager, by_rushlight, run
from networks import NETWORKS
from programs import BENCHMARKS
from timing import Job, added_megabytes, empty_caches, race

CONTENDERS = {"eager": by_eager, "rushlight": by_rushlight}


def on_a_new_thread(job: Job) -> None:
    """A thread keeps its arena between calls, which would hide it."""
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()


def main() -> None:
    with empty_caches():
        for title, make in (BENCHMARKS | NETWORKS).items():
            if sys.argv[1:] and title not in sys.argv[1:]:
                continue
            cells: dict[str, list[str]] = {name: [] for name in CONTENDERS}
            for scale in (1, 10):
                torch.manual_seed(0)
                case = make(scale)
                jobs = {name: functools.partial(run, by(case), case) for name, by in CONTENDERS.items()}
                for name, seconds in race(jobs).items():
                    megabytes = added_megabytes(functools.partial(on_a_new_thread, jobs[name]))
                    cells[name].append(f"{seconds * 1e3:9.3f} ms {megabytes:6.1f} MB")
            for name, row in cells.items():
                print(f"{title:16}{name:10}{'  ->'.join(row)}", flush=True)


if __name__ == "__main__":
    main()
