"""Compiles, saves and reloads many programs, and compares each with eager. `make test-wide` runs it.

A suite is a file beside this one. It has a `TITLE`, a `TARGET` (the share that must pass) and `entries()`,
which yields `(name, build)`. `build()` gives `(program, calls)`, or a list of such pairs that must all pass.
A program is compiled for its first call. An entry runs in a process of its own, and its outcome is:

    pass      every call gave eager's result, mutations and exception, compiled and reloaded
    skipped   eager itself fails on every call
    refused   an error where eager has none
    WRONG     another answer than eager's
    CRASH     the process died, or ran out of time
"""

import argparse
import collections
import copy
import importlib
import multiprocessing
import re
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import rushlight

HERE = Path(__file__).parent
sys.path.insert(1, str(HERE.parent))
from oracle import assert_same, snapshot  # noqa: E402

COVERAGE_PAGE = HERE.parents[1] / "docs" / "coverage.md"
#: From best to worst.
OUTCOMES = ["skipped", "pass", "refused", "WRONG", "CRASH"]
SECONDS = 600


def copied(calls):
    """`deepcopy` does not take tensors in a compressed layout."""
    tensors = [leaf for leaf in tree_leaves(calls) if isinstance(leaf, torch.Tensor)]
    return copy.deepcopy(calls, {id(t): t.clone() for t in tensors if t.layout != torch.strided})


def observe(program, calls):
    seen = []
    for arguments in copied(calls):
        torch.manual_seed(1)
        try:
            with torch.no_grad():
                result = snapshot(program(*arguments))
        except Exception as error:
            result = error
        seen.append((result, snapshot(arguments)))
    return seen


def describe(error):
    """The reason alone, without the source lines or the way out."""
    lines = [line for line in str(error).splitlines() if line and not line.startswith(" ")]
    return f"{type(error).__name__}: {lines[0].split('. ')[0] if lines else ''}"[:200]


def compare(got, want):
    for (ours, our_arguments), (eager, eager_arguments) in zip(got, want, strict=True):
        if isinstance(ours, Exception):
            builtin = next(base for base in type(eager).__mro__ if base.__module__ == "builtins")
            if not isinstance(eager, Exception) or not isinstance(ours, builtin):
                yield "refused", describe(ours)
        elif isinstance(eager, Exception):
            yield "WRONG", f"returns where eager raises {describe(eager)}"
        else:
            try:
                assert_same([ours, our_arguments], [eager, eager_arguments])
                yield "pass", ""
            except AssertionError as error:
                yield "WRONG", " ".join(str(error).split())[:200]


def check(program, calls):
    want = observe(copy.deepcopy(program), calls)
    if all(isinstance(result, Exception) for result, _ in want):
        yield "skipped", describe(want[0][0])
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            with torch.no_grad():
                compiled = rushlight.script(program, copied(calls[0]))
            rushlight.save(compiled, Path(folder, "model.rush"))
            loaded = rushlight.load(Path(folder, "model.rush"))
        except Exception as error:
            yield "refused", describe(error)
            return
    yield from compare(observe(compiled, calls), want)
    yield from compare(observe(loaded, calls), want)


def run_entry(build, pipe):
    torch.manual_seed(0)
    try:
        built = build()
    except Exception as error:
        return pipe.send(("skipped", describe(error)))
    outcomes = [
        outcome for pair in (built if isinstance(built, list) else [built]) for outcome in check(*pair)
    ]
    pipe.send(
        max(outcomes, key=lambda outcome: OUTCOMES.index(outcome[0]), default=("skipped", "no samples"))
    )


def isolated(build):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=run_entry, args=(build, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(SECONDS) else ("CRASH", f"no answer in {SECONDS} s")
    except EOFError:
        return "CRASH", "the process died"
    finally:
        process.kill()
        process.join()


def write_section(name, title, summary, results):
    """Replaces the suite's section of the coverage page."""
    reasons = collections.defaultdict(list)
    for entry, (outcome, reason) in results.items():
        if outcome != "pass":
            reasons[outcome, reason.replace("|", "\\|")].append(f"`{entry}`")
    rows = [
        f"| {', '.join(names)} | {outcome} | {reason} |\n"
        for (outcome, reason), names in sorted(reasons.items())
    ]
    table = "\n| Entries | Outcome | Why |\n|---|---|---|\n" + "".join(rows) if rows else ""
    marker = f"<!-- {name} -->"
    section = f"{marker}\n## {title}\n\n{summary}, with torch {torch.__version__.split('+')[0]}.\n{table}\n"
    sections = re.split(r"(?m)^(?=<!-- )", COVERAGE_PAGE.read_text(encoding="utf-8"))
    kept = [text for text in sections[1:] if not text.startswith(marker)]
    COVERAGE_PAGE.write_text("".join([sections[0], *sorted([*kept, section])]), encoding="utf-8")


def run_suite(name, options):
    suite = importlib.import_module(name)
    results = {}
    for entry, build in suite.entries():
        if re.search(options.k, entry):
            outcome, reason = results[entry] = isolated(build)
            if outcome != "pass" or options.verbose:
                print(f"{name}: {entry}: {outcome} {reason}", flush=True)
    counts = collections.Counter(outcome for outcome, _ in results.values())
    total, grave = len(results) - counts["skipped"], counts["WRONG"] + counts["CRASH"]
    share = counts["pass"] / max(total, 1)
    summary = f"{counts['pass']} of {total} pass ({share:.1%}), and {grave} are wrong or crash"
    print(f"{name}: {summary}", flush=True)
    if options.write:
        write_section(name, suite.TITLE, summary, results)
    return not grave and (bool(options.k) or share >= suite.TARGET)


def main():
    suites = sorted(path.stem for path in HERE.glob("*.py") if path.stem != "harness")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "suites", nargs="*", default=suites, help=f"any of {', '.join(suites)} (default: all)"
    )
    parser.add_argument("-k", default="", help="only the entries whose name matches this regular expression")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list the entries that pass")
    parser.add_argument("--write", action="store_true", help="put the results in docs/coverage.md")
    options = parser.parse_args()
    if options.k and options.write:
        parser.error("--write takes whole suites, so it cannot go with -k")
    warnings.simplefilter("ignore")
    # OpenMP's threads do not survive a fork.
    torch.set_num_threads(1)
    passed = [run_suite(name, options) for name in options.suites]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
