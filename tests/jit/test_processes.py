"""Threads, forks, signals, exits and long lives."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from machine_code import is_compiling, kernel_runs, script
from programs import ROOT


def gate(x):
    return (x * 2 + 1).tanh().softmax(0)


def test_the_compilers_thread_does_not_read_the_environment(tmp_path, monkeypatch):
    """Reading it while the host changes it can crash."""
    x = torch.randn(3)
    compiled = script(lambda x: (x * 2 + 0.8125).tanh().erf().cumsum(0), (x,), mode="background")
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "at_the_call"))
    compiled(x)
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "later"))
    while not list(tmp_path.glob("*/kernel_*")):
        time.sleep(0.01)
    assert [path.name for path in tmp_path.iterdir()] == ["at_the_call"]


def test_eight_threads_share_a_program_while_its_kernels_are_built():
    compiled = script(gate, (torch.randn(3),), mode="background")

    def call(number):
        for size in range(2, 50):
            x = torch.randn([2] * (number % 4) + [size], dtype=torch.float32 if number < 4 else torch.float64)
            torch.testing.assert_close(compiled(x), gate(x))

    with ThreadPoolExecutor(8) as pool:
        while kernel_runs(compiled) == 0 or is_compiling(compiled):
            list(pool.map(call, range(8)))


@pytest.mark.parametrize("mode", ["off", "always"])
def test_calls_release_the_gil(mode):
    def count_until_told(count, told):
        # An operator that does not fuse, so that each turn looks at memory again.
        while not torch.special.bessel_j1(told).item():
            count.mul_(1).add_(1)

    count, told = torch.zeros(1, dtype=torch.int64), torch.zeros(1)
    thread = threading.Thread(target=script(count_until_told, (count, told), mode=mode), args=(count, told))
    thread.start()
    while count.item() < 100:
        assert thread.is_alive()
    told.fill_(1)
    thread.join()


def run_python(tmp_path, body, mode):
    path = tmp_path / "main.py"
    path.write_text(
        "import os, signal, threading, time, torch, rushlight\n"
        "from machine_code import is_compiling, kernel_runs\n"
        "def gate(x):\n    return (x * 2 + 1).tanh().softmax(0)\n"
        "x = torch.randn(5)\n" + textwrap.dedent(body)
    )
    environment = os.environ | {
        "RUSHLIGHT_NATIVE": mode,
        "RUSHLIGHT_CACHE_DIR": "",
        "PYTHONPATH": str(ROOT / "tests"),
    }
    result = subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_data_loader_forks_while_kernels_are_built(tmp_path):
    body = """
        compiled = rushlight.script(gate, x)
        class Samples(torch.utils.data.Dataset):
            def __len__(self):
                return 2
            def __getitem__(self, index):
                compiled(x.double())
                while is_compiling(compiled):
                    torch.testing.assert_close(compiled(x.double()), gate(x.double()))
                return compiled(x.double()), kernel_runs(compiled) > 0
        for rank in range(6):
            compiled(x.expand([2] * rank + [5]))
        for y, was_native in torch.utils.data.DataLoader(
            Samples(), batch_size=None, num_workers=2, multiprocessing_context="fork"
        ):
            torch.testing.assert_close(y, gate(x.double()))
            print(was_native)
    """
    assert run_python(tmp_path, body, "background").split() == ["True", "True"]


def test_an_exit_while_kernels_are_built_and_other_threads_call(tmp_path):
    body = """
        def spin(x):
            while True:
                x = x.sin() + 1
                if x.sum() > 1e9:
                    return x
        compiled, endless = rushlight.script(gate, x), rushlight.script(spin)
        def serve():
            # Kept, since torch itself aborts if a daemon thread is freeing a tensor at exit.
            results = []
            while True:
                results.append(compiled(x))
        threading.Thread(target=serve, daemon=True).start()
        threading.Thread(target=endless, args=(x,), daemon=True).start()
        time.sleep(0.5)
        for rank in range(1, 7):
            compiled(x.expand([2] * rank + [5]))
        print("leaving")
    """
    assert run_python(tmp_path, body, "background") == "leaving\n"


@pytest.mark.parametrize("mode", ["off", "always"])
def test_ctrl_c_stops_an_endless_loop(tmp_path, mode):
    body = """
        def spin(x, limit: float):
            while x.sum() < limit:
                x = x.sin() + 1
            return x
        def count(n: int):
            while n > 0:
                n = n % 7 + 1
            return n
        signal.signal(signal.SIGINT, signal.default_int_handler)
        spin, count = rushlight.script(spin), rushlight.script(count)
        spin(x * 0, 6.0)
        for compiled, arguments in [(spin, (x, 1e9)), (spin, (torch.ones(1 << 22), 1e9)), (count, (1,))]:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                compiled(*arguments)
            except KeyboardInterrupt:
                print("stopped")
        print("runs:", kernel_runs(spin))
    """
    printed = run_python(tmp_path, body, mode)
    assert printed.count("stopped") == 3 and ("runs: 1\n" in printed) == (mode == "always")


def test_a_million_calls_with_changing_sizes_hold_memory_flat(tmp_path):
    body = """
        def step(x):
            y = gate(x)
            return y, {"largest": y[0].sort().values, "sizes": list(y.shape)}
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        compiled, data = rushlight.script(step), torch.randn(97, 31)
        for call in range(1_000_000):
            compiled(data[: call % 13 + 2, : call % 29 + 2] if call % 1000 else data[: call % 97 + 1])
            if call == 100_000:
                while is_compiling(compiled):
                    time.sleep(0.01)
                settled = resident()
        print(resident() - settled, kernel_runs(compiled) > 0)
    """
    growth, was_native = run_python(tmp_path, body, "background").split()
    # A leak of the smallest block in each call would be 28 MB.
    assert int(growth) < 8 << 20 and was_native == "True"
