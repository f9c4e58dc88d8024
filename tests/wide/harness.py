"""Compiles, saves and reloads many programs, and compares each with eager. `make test-wide` runs it.

A suite is a file beside this one. It has a `TITLE`, a `TARGET` (the share that must pass) and `entries()`,
which yields `(name, build)`. `build()` gives `(program, calls)`, or a list of such pairs that must all pass.
A call is a tuple of arguments or a dict of keyword arguments, and a program is compiled for its first call.
With `RELATIVE`, the tolerance is that share of each result's largest element, which may be of any size.
With `WHOLE`, the frozen program is compared too, and that share must have no interpreted tensor operation.
With `FROM_CPP`, the tensors that `rushlight-run` gives for each call are compared too.
An entry runs in a process of its own, and its outcome is:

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
import json
import multiprocessing.connection
import os
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import rushlight

HERE = Path(__file__).parent
sys.path.insert(1, str(HERE.parent))
from machine_code import report  # noqa: E402
from oracle import assert_same, snapshot, tensors_in  # noqa: E402
from programs import run  # noqa: E402

COVERAGE_PAGE = HERE.parents[1] / "docs" / "coverage.md"
RECORDS = HERE.parents[1] / "build" / "wide"
#: From best to worst.
OUTCOMES = ["skipped", "pass", "refused", "WRONG", "CRASH"]
SECONDS = 600


def copied(calls):
    """`deepcopy` does not take tensors in a compressed layout."""
    tensors = [leaf for leaf in tree_leaves(calls) if isinstance(leaf, torch.Tensor)]
    return copy.deepcopy(calls, {id(t): t.clone() for t in tensors if t.layout != torch.strided})


def split(call):
    return ((), call) if isinstance(call, dict) else (call, {})


def as_data(value):
    """As `snapshot`, with an object of a library's own class, such as a cache, as its attributes."""
    value = snapshot(value)
    # A loaded file has only a name for a class.
    if isinstance(value, type) or (isinstance(value, dict) and list(value) == ["original_class_"]):
        return "a class"
    if hasattr(type(value), "keys") and not isinstance(value, dict):
        value = {key: value[key] for key in sorted(value.keys())}
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(map(as_data, value))
    is_record = hasattr(value, "__dict__") and not isinstance(value, torch.Tensor) and not callable(value)
    return as_data(vars(value)) if is_record else value


def rescaled(value, model, share):
    """Scales each tensor so that the oracle's 1e-5 is `share` of the largest element in its counterpart."""
    if isinstance(value, dict) and isinstance(model, dict):
        return {key: rescaled(item, model.get(key), share) for key, item in value.items()}
    if isinstance(value, (tuple, list)) and type(model) is type(value) and len(model) == len(value):
        return type(value)(rescaled(*pair, share) for pair in zip(value, model, strict=True))
    if all(isinstance(one, torch.Tensor) and one.is_floating_point() for one in (value, model)):
        largest = float(model.nan_to_num(0, 0, 0).abs().max()) if model.numel() else 0
        return value * (1e-5 / (share * largest)) if largest else value
    return value


def observe(program, calls):
    seen = []
    for arguments in copied(calls):
        torch.manual_seed(1)
        try:
            with torch.no_grad():
                positional, keywords = split(arguments)
                result = as_data(program(*positional, **keywords))
        except Exception as error:
            result = error
        seen.append((result, as_data(arguments)))
    return seen


def describe(error):
    """The reason alone, without the source lines or the way out."""
    if "--whole-errors" in sys.argv:
        return "".join(traceback.format_exception_only(error))
    lines = [line for line in str(error).splitlines() if line and not line.startswith(" ")]
    return f"{type(error).__name__}: {lines[0].split('. ')[0] if lines else ''}"[:200]


def compare(got, want, relative):
    for (ours, our_arguments), (eager, eager_arguments) in zip(got, want, strict=True):
        if isinstance(ours, Exception):
            builtin = next(base for base in type(eager).__mro__ if base.__module__ == "builtins")
            if not isinstance(eager, Exception) or not isinstance(ours, builtin):
                yield "refused", describe(ours)
        elif isinstance(eager, Exception):
            yield "WRONG", f"returns where eager raises {describe(eager)}"
        else:
            if relative:
                ours, eager = rescaled(ours, eager, relative), rescaled(eager, eager, relative)
            try:
                assert_same([ours, our_arguments], [eager, eager_arguments])
                yield "pass", ""
            except AssertionError as error:
                yield "WRONG", " ".join(str(error).split())[:200]


def compiled_and_loaded(program, call):
    positional, keywords = split(call)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        compiled = rushlight.script(program, positional, example_kwargs=keywords)
        rushlight.save(compiled, Path(folder, "model.rush"))
        return compiled, rushlight.load(Path(folder, "model.rush"))


def run_from_cpp(compiled, call):
    """The tensors of the result, or an error. Unless machine code is off, some of it has to run."""
    with tempfile.TemporaryDirectory() as folder:
        rushlight.save(compiled, Path(folder, "model.rush"))
        arguments = ["--seed", 1]
        for number, value in enumerate(call):
            is_tensor = isinstance(value, torch.Tensor)
            arguments.append(f"{number}.npy" if is_tensor else json.dumps(value))
            if is_tensor:
                np.save(Path(folder, arguments[-1]), value.numpy())
        done = run("rushlight-run", "model.rush", *arguments, "-o", "out", "--explain", cwd=folder)
        if done.returncode != 0:
            return RuntimeError(done.stderr)
        if os.environ.get("RUSHLIGHT_NATIVE") == "always" and "kernel: ran" not in done.stderr:
            return RuntimeError("rushlight-run ran no machine code")
        files = sorted(Path(folder, "out").glob("*.npy"), key=lambda path: int(path.stem))
        return [torch.from_numpy(np.load(path)) for path in files]


def wants_whole(suite):
    return hasattr(suite, "WHOLE") and os.environ.get("RUSHLIGHT_NATIVE") == "always"


def check(program, calls, suite):
    relative = getattr(suite, "RELATIVE", None)
    # Compiling comes first, since eager would fill the libraries' caches for it.
    original, versions, refusal = copy.deepcopy(program), (), None
    try:
        versions = compiled_and_loaded(program, copied(calls[0]))
    except Exception as error:
        refusal = describe(error)
    want = observe(original, calls)
    if all(isinstance(result, Exception) for result, _ in want):
        yield "skipped", describe(want[0][0])
    elif refusal:
        yield "refused", refusal
    else:
        for version in versions:
            yield from compare(observe(version, calls), want, relative)
        if wants_whole(suite):
            yield from compare(observe(rushlight.freeze(versions[0]), calls), want, relative)
            yield from (("pass", f"{one.kind}: {one.reason}") for one in report(versions[1]).interpreted[:1])
        if getattr(suite, "FROM_CPP", False):
            got = [(run_from_cpp(versions[0], call), ()) for call in calls]
            yield from compare(got, [(tensors_in(result), ()) for result, _ in want], relative)


def run_entry(build, suite, pipe):
    torch.manual_seed(0)
    try:
        built = build()
    except Exception as error:
        return pipe.send(("skipped", describe(error)))
    outcomes = [
        outcome for pair in (built if isinstance(built, list) else [built]) for outcome in check(*pair, suite)
    ]
    # A pass has a reason if something was interpreted.
    outcomes.sort(key=lambda outcome: (-OUTCOMES.index(outcome[0]), not outcome[1]))
    pipe.send(outcomes[0] if outcomes else ("skipped", "no samples"))


def isolated(builds, suite, jobs):
    """Runs so many entries at a time, and yields each one's name, outcome, reason and seconds."""
    context = multiprocessing.get_context("fork")
    waiting, running = collections.deque(builds.items()), {}
    while waiting or running:
        while waiting and len(running) < jobs:
            entry, build = waiting.popleft()
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=run_entry, args=(build, suite, sender))
            process.start()
            sender.close()
            running[receiver] = entry, process, time.monotonic()
        ready = multiprocessing.connection.wait(running, timeout=1)
        for receiver, (entry, process, start) in list(running.items()):
            seconds = time.monotonic() - start
            if receiver not in ready and seconds < SECONDS:
                continue
            try:
                result = receiver.recv() if receiver in ready else ("CRASH", f"no answer in {SECONDS} s")
            except EOFError:
                result = "CRASH", "the process died"
            process.kill()
            process.join()
            del running[receiver]
            yield entry, *result, seconds


def write_section(name, title, summary, results):
    """Replaces the suite's section of the coverage page."""
    reasons = collections.defaultdict(list)
    for entry, (outcome, reason) in results.items():
        if reason and outcome != "skipped":
            reasons[outcome.replace("pass", "pass, partly interpreted"), reason.replace("|", "\\|")].append(
                f"`{entry}`"
            )
    rows = [
        f"| {', '.join(names)} | {outcome} | {reason} |\n"
        for (outcome, reason), names in sorted(reasons.items())
    ]
    table = "\n| Entries | Outcome | Why |\n|---|---|---|\n" + "".join(rows) if rows else ""
    marker = f"<!-- {name} -->"
    skipped = sum(outcome == "skipped" for outcome, _ in results.values())
    summary += f", with torch {torch.__version__.split('+')[0]}"
    summary += f". Eager itself fails on {skipped} more" if skipped else ""
    section = f"{marker}\n## {title}\n\n{summary}.\n{table}\n"
    sections = re.split(r"(?m)^(?=<!-- )", COVERAGE_PAGE.read_text(encoding="utf-8"))
    kept = [text for text in sections[1:] if not text.startswith(marker)]
    COVERAGE_PAGE.write_text("".join([sections[0], *sorted([*kept, section])]), encoding="utf-8")


def run_suite(name, options):
    suite = importlib.import_module(name)
    record = RECORDS / f"{name}.json"
    earlier = json.loads(record.read_text()) if options.again and record.exists() else {}
    builds = {entry: build for entry, build in suite.entries() if re.search(options.k, entry)}
    results = {entry: earlier.get(entry, ("skipped", "")) for entry in builds}
    builds = {entry: build for entry, build in builds.items() if results[entry][0] != "pass"}
    for entry, outcome, reason, seconds in isolated(builds, suite, options.jobs):
        results[entry] = outcome, reason
        if reason or options.verbose:
            print(f"{name}: {entry}: {outcome} in {seconds:.0f} s {reason}", flush=True)
    if not options.k:
        RECORDS.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(results))
    counts = collections.Counter(outcome for outcome, _ in results.values())
    total, grave = len(results) - counts["skipped"], counts["WRONG"] + counts["CRASH"]
    share = counts["pass"] / max(total, 1)
    summary = f"{counts['pass']} of {total} pass ({share:.1%}), and {grave} are wrong or crash"
    if wants_whole(suite):
        whole = sum(outcome == "pass" and not reason for outcome, reason in results.values())
        summary = f"{whole} have no interpreted tensor operation. {summary}"
        share = share if whole >= suite.WHOLE * total else 0
    print(f"{name}: {summary}", flush=True)
    if options.write:
        write_section(name, suite.TITLE, summary, results)
    return not grave and (bool(options.k) or share >= suite.TARGET)


def main():
    suites = sorted(path.stem for path in HERE.glob("*.py") if "\ndef entries(" in path.read_text())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "suites", nargs="*", default=suites, help=f"any of {', '.join(suites)} (default: all)"
    )
    parser.add_argument("-k", default="", help="only the entries whose name matches this regular expression")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list the entries that pass")
    parser.add_argument("-j", "--jobs", type=int, default=min(os.cpu_count(), 4), help="entries at a time")
    parser.add_argument("--again", action="store_true", help="only the entries that did not pass last time")
    parser.add_argument("--whole-errors", action="store_true", help="show each error with its source lines")
    parser.add_argument("--write", action="store_true", help="put the results in docs/coverage.md")
    options = parser.parse_args()
    if options.k and options.write:
        parser.error("--write takes whole suites, so it cannot go with -k")
    warnings.simplefilter("ignore")
    # OpenMP's threads do not survive a fork.
    torch.set_num_threads(1)
    # A suite may change the process, as `replace_torch_jit` does.
    failures = 0
    for name in options.suites:
        process = multiprocessing.get_context("fork").Process(
            target=lambda name=name: sys.exit(not run_suite(name, options))
        )
        process.start()
        process.join()
        failures += process.exitcode != 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
