"""Builds standalone libraries, links hosts for any target, runs them, and compares with eager.

    check(module, ["float32[n<=8,4]", "float"], [(x, 0.5), (y, 2.0)], tmp_path, target=target)

    with build(module, inputs, tmp_path).start() as model:
        model(x, 0.5)
        model.call("reset")

In tests/aot, a test with a parameter `target` runs for each of TARGETS.
"""

import copy
import functools
import json
import math
import os
import platform
import re
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import rushlight
from oracle import assert_same, snapshot

SOURCES = Path(__file__).parent / "aot"
HOST = f"{platform.machine()}-linux"
#: `make test-targets` names them all.
TARGETS = os.environ.get("RUSHLIGHT_TEST_TARGETS", "").split() or sorted(
    {HOST, "aarch64-linux"}, reverse=True
)
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def llvm_tool(name):
    return next(filter(None, (shutil.which(f"{name}-{version}") for version in range(19, 23))), name)


class Toolchain(NamedTuple):
    compiler: list
    runner: list
    suffix: str = ""
    libraries: tuple = ("-lm", "-pthread")


def toolchain(target):
    if target == HOST:
        return Toolchain(["cc"], [])
    if target == "wasm32":
        compiler = [llvm_tool("clang"), "--target=wasm32-wasi", "-Wl,-z,stack-size=1048576"]
        return Toolchain(compiler, ["node", "--no-warnings", SOURCES / "wasi.mjs"], ".wasm", ())
    if target == "x86_64-windows":
        return Toolchain(["x86_64-w64-mingw32-gcc"], ["wine"], ".exe", ())
    processor = target.removesuffix("-linux")
    return Toolchain([f"{processor}-linux-gnu-gcc", "-static"], [f"qemu-{processor}"])


@functools.cache
def _environment(target):
    if target != "x86_64-windows":
        return None
    prefix = Path(__file__).parents[1] / "build" / "wine"
    prefix.parent.mkdir(exist_ok=True)
    # With no .NET and no browser, Wine has nothing to download.
    wine = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    if not prefix.exists():
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(["wine", "wineboot", "--init"], env=os.environ | wine, check=True, **quiet)
    return os.environ | wine


def link(target, sources, program, *flags):
    """Any warning is an error."""
    tools = toolchain(target)
    program = Path(f"{program}{tools.suffix}")
    command = [*tools.compiler, *WARNINGS, *sources, *flags, *tools.libraries, "-o", program]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return program


def run(target, program, *arguments, cwd=None, under=()):
    """Under WASI, the program sees only `cwd`, which is its own folder by default."""
    command = [*under, *toolchain(target).runner, program, *map(str, arguments)]
    options = {"cwd": cwd or Path(program).parent, "env": _environment(target), "timeout": 600}
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


class LibraryError(Exception):
    """`status` is the code's name without its prefix, such as BAD_INDEX."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


class Library:
    """The folder that `rushlight build` has written."""

    def __init__(self, folder, name="net"):
        self.folder, self.name = Path(folder), name
        self.archive = self.folder / f"lib{name}.a"
        self.header = (self.folder / f"{name}.h").read_text()
        self.description = json.loads((self.folder / f"{name}.json").read_text())
        self.target = self.description["target"]
        self.is_bounded = self.description["workspace_bytes"] is not None

    def link(self, source, *flags):
        """A program of the test's own, which includes the header."""
        program = self.folder / Path(source).stem
        return link(self.target, [source, self.archive], program, "-iquote", self.folder, *flags)

    @functools.cached_property
    def host(self):
        return self.link(self.folder / f"{self.name}_run.c")

    def run_host(self, *arguments, options=()):
        """The result of NAME_run.c, with its tensors read back."""
        words = []
        for number, argument in enumerate(arguments):
            if isinstance(argument, torch.Tensor):
                wide = argument.float() if argument.dtype == torch.bfloat16 else argument
                np.save(self.folder / f"in{number}.npy", wide.detach().numpy())
            words.append(f"in{number}.npy" if isinstance(argument, torch.Tensor) else json.dumps(argument))
        result = run(self.target, self.host, *words, "-o", "out", *options)
        assert result.returncode == 0, result.stderr

        def load(leaf):
            is_file = isinstance(leaf, str) and re.fullmatch(r"\d+\.npy", leaf)
            return torch.from_numpy(np.load(self.folder / "out" / leaf)) if is_file else leaf

        return _map_leaves(load, json.loads(result.stdout))

    @functools.cached_property
    def driver(self):
        (self.folder / "glue.h").write_text(_glue(self.name, self.description))
        return self.link(SOURCES / "driver.c")

    def start(self, **options):
        return Instance(self, **options)


def _map_leaves(function, value):
    if isinstance(value, dict):
        return {key: _map_leaves(function, item) for key, item in value.items()}
    return (
        [_map_leaves(function, item) for item in value]
        if isinstance(value, (list, tuple))
        else function(value)
    )


def _glue(name, description):
    prefix = description["prefix"]
    lines = [f'#include "{name}.h"', f"#define OURS(name) {prefix}_##name"]
    if description["workspace_bytes"] is not None:
        lines.append(f"#define WORKSPACE_BYTES_FOR {prefix.upper()}_WORKSPACE_BYTES_FOR")
    sizes = {f"{method['function']}_results": method["results_bytes"] for method in description["methods"]}
    lines.append(f"static const size_t kResultsBytes[] = {{{', '.join(map(str, sizes.values()))}}};")
    sizes[f"{prefix}_context"] = description["context_bytes"]
    sizes[f"{prefix}_state"] = description["state_bytes"] or 8
    lines += [
        f'_Static_assert(sizeof({kind}) == {size}, "the JSON is wrong");' for kind, size in sizes.items()
    ]
    lines.append(
        "static int call_method(OURS(context) * context, int method, union Word* w, void* results) {"
    )
    for number, method in enumerate(description["methods"]):
        kinds = [one["type"] for one in method["parameters"]]
        members = ["pointer" if "*" in kind else "real" if kind == "double" else "integer" for kind in kinds]
        given = "".join(f"w[{place}].{member}, " for place, member in enumerate(members))
        lines.append(f"  if (method == {number}) return {method['function']}(context, {given}results);")
    return "\n".join([*lines, "  return w ? -1 : -2;", "}", ""])


def _bytes_of(tensor):
    return (
        tensor.detach()
        .reshape(-1)
        .clone(memory_format=torch.contiguous_format)
        .view(torch.uint8)
        .numpy()
        .tobytes()
    )


def _tensor_of(data, dtype, sizes):
    if not data:
        return torch.empty(sizes, dtype=dtype)
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).view(dtype).reshape(sizes)


class Instance:
    """A running host with one state. Tuples come back as lists, and records as dicts.

    `parallel_steps` and `allocations` count what the library has asked of it so far.
    """

    RESET, SEED, PEEK, CONFIGURE, WEIGHTS = range(-1, -6, -1)

    def __init__(self, library, *, threads=1, vector_bits=0, under=(), loads_weights=True):
        self.library = library
        self.methods = library.description["methods"]
        prefix = library.description["prefix"].upper()
        self.statuses = {int(n): name for name, n in re.findall(rf"  {prefix}_(\w+) = (\d+)", library.header)}
        command = [*under, *toolchain(library.target).runner, library.driver]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=_environment(library.target), **pipes)
        self.parallel_steps = self.allocations = 0
        self.configure(threads, vector_bits)
        if library.description["weights_file"] and loads_weights:
            self.use_weights((library.folder / library.description["weights_file"]).read_bytes())

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is not None:
            self.process.kill()
        self.process.communicate()
        assert kind is not None or self.process.returncode == 0

    def _send(self, *items):
        for item in items:
            self.process.stdin.write(item if isinstance(item, bytes) else struct.pack("<q", item))
        self.process.stdin.flush()

    def _read(self, count):
        data = self.process.stdout.read(count)
        assert len(data) == count, f"the host has ended with status {self.process.wait()}"
        return data

    def _word(self):
        return struct.unpack("<q", self._read(8))[0]

    def _bytes(self):
        return self._read(self._word())

    def _error(self):
        status, message = self._word(), self._bytes().decode(errors="replace")
        self.parallel_steps, self.allocations = self._word(), self._word()
        assert bool(status) == bool(message)
        return LibraryError(self.statuses[status], message) if status else None

    def _ask(self, *items):
        self._send(*items)
        if error := self._error():
            raise error

    def configure(self, threads=1, vector_bits=0):
        self._send(self.CONFIGURE, threads, vector_bits)

    def reset(self):
        self._ask(self.RESET)

    def seed(self, seed):
        self._ask(self.SEED, struct.pack("<Q", seed % 2**64))

    def use_weights(self, data):
        self._ask(self.WEIGHTS, len(data), data)

    def __call__(self, *arguments):
        names = [method["name"] for method in self.methods]
        return self.call("forward" if "forward" in names else names[0], *arguments)

    def call(self, name, *arguments):
        """Writes to the arguments as the method does. Raises LibraryError."""
        number, method = next((n, one) for n, one in enumerate(self.methods) if one["name"] == name)
        items, written, sizes = [number, len(method["parameters"])], [], {}
        for parameter in method["parameters"]:
            value, form = arguments[parameter["argument"]], method["arguments"][parameter["argument"]]
            if "axis" in parameter:
                items += [0, sizes.setdefault(parameter["name"], value.shape[parameter["axis"]])]
            elif form["type"] == "tensor":
                data = _bytes_of(value)
                items += [1 + form["written"], len(data), data]
                written += [value] * form["written"]
            else:
                items += [0, struct.pack("<d" if form["type"] == "float" else "<q", value)]
        for value, form in zip(arguments, method["arguments"], strict=True):
            if form["type"] == "tensor":
                wanted = (getattr(torch, form["dtype"]), [sizes.get(size, size) for size in form["sizes"]])
                assert (value.dtype, list(value.shape)) == wanted, f"{form['name']} is outside the signature"
        self._send(*items)
        error, results = self._error(), self._bytes()
        for tensor in written:
            tensor.detach().copy_(_tensor_of(self._bytes(), tensor.dtype, tensor.shape))
        if error:
            raise error
        form = method["forms"][struct.unpack_from("<q", results)[0] if len(method["forms"]) > 1 else 0]
        values = [self._field(field, results) for field in form["fields"]]
        return _map_leaves(lambda leaf: values[leaf] if isinstance(leaf, int) else leaf, form["nesting"])

    def _field(self, field, results):
        if field["type"] != "tensor":
            code = {"bool": "?", "int": "<q", "float": "<d"}[field["type"]]
            return struct.unpack_from(code, results, field["offset"])[0]
        address, count, *sizes = struct.unpack_from(f"<{2 + len(field['sizes'])}q", results, field["offset"])
        assert address != 0 and count == math.prod(sizes)
        dtype = getattr(torch, field["dtype"])
        self._send(self.PEEK, address, count * dtype.itemsize)
        tensor = _tensor_of(self._bytes(), dtype, sizes)
        return {"tensors": list, "numbers": torch.Tensor.tolist, None: torch.clone}[field.get("list_of")](
            tensor
        )


def build(program, inputs, folder, *, example=None, target=HOST, name="net", **options):
    """`program` is compiled, or else is scripted here on `example`."""
    if not isinstance(program, (rushlight.ScriptModule, rushlight.ScriptFunction)):
        program = rushlight.script(copy.deepcopy(program), copy.deepcopy(example))
    rushlight.build(program, folder, inputs, target=target, name=name, **options)
    return Library(folder, name)


def plain(value):
    """Eager's result as an Instance gives it."""
    return _map_leaves(lambda leaf: leaf, snapshot(value))


def compare(model, eager, calls, *, method=None, grad=False):
    """Each call gives eager's result and arguments, or fails as eager does. Gives the results and errors."""
    seen = []
    for number, arguments in enumerate(calls):
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        torch.manual_seed(number)
        model.seed(number)
        try:
            with torch.set_grad_enabled(grad):
                wanted = plain(eager(*theirs))
        except Exception as error:
            wanted = error
        try:
            seen.append(model.call(method, *ours) if method else model(*ours))
        except LibraryError as error:
            if not isinstance(wanted, Exception):
                raise
            seen.append(error)
            assert_same(plain(ours), plain(arguments), f"arguments of call {number}")
            continue
        assert not isinstance(wanted, Exception), f"call {number} returns where eager raises {wanted!r}"
        assert_same(seen[-1], wanted, f"call {number}")
        assert_same(plain(ours), plain(theirs), f"arguments of call {number}")
    return seen


def check(program, inputs, calls, folder, *, target=HOST, grad=False, **options):
    """Builds a function or a module, and makes the calls over one state for each width of vectors.

    Gives the library, with the results and the errors of the calls as `seen`.
    """
    library = build(program, inputs, folder, example=calls[0], target=target, **options)
    method = options.get("method")
    with library.start() as model:
        for threads, bits in [(1, 128), (1, 256), (3, 0)] if target.startswith("x86_64") else [(3, 0)]:
            model.configure(threads, bits)
            model.reset()
            eager = copy.deepcopy(program)
            eager = getattr(eager, method) if method else eager
            library.seen = compare(model, eager, calls, method=method, grad=grad)
    return library
