"""The examples that are real hosts."""

import copy
import functools
import http.server
import re
import runpy
import shlex
import struct
import subprocess
import threading

import numpy as np
import pytest
import torch

from command_line import call
from programs import ROOT, build_project
from standalone import TARGETS

RATE = 44100


def write_wave(path, samples):
    data = samples.numpy().tobytes()
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, RATE, 4 * RATE, 4, 32)
    body = b"WAVE" + form + struct.pack("<4sI", b"data", len(data)) + data
    path.write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)


def read_wave(path):
    _, _, rest = path.read_bytes().partition(b"data")
    return torch.tensor(np.frombuffer(rest, "<f4", struct.unpack_from("<I", rest)[0] // 4, 4))


def test_pure_data_streams_the_amplifier(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/puredata/amplifier.py"))
    model = example["train"](3)
    example["build"](copy.deepcopy(model), tmp_path)
    samples = torch.sin(torch.arange(64 * 100) / 20) * torch.linspace(0, 0.8, 64 * 100)
    write_wave(tmp_path / "in.wav", samples)
    command = ["pd", "-nogui", "-batch", "-noprefs", "-noaudio", "-nomidi", "-nrt", "-stderr", "render.pd"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and "error" not in result.stderr, result.stderr
    with torch.no_grad():
        wanted = model(samples, 1.5)
    assert wanted.std() > 0.01
    torch.testing.assert_close(read_wave(tmp_path / "out.wav"), wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.skipif("wasm32" not in TARGETS, reason="`make test-targets` installs Chromium")
def test_chromium_classifies_digits(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/web/digits.py"))
    model, samples = example["train"](100)
    example["build"](model, samples, tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        # It reaches nothing but this server. Its sandbox does not start as root.
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-first-run"]
        command += ["--disable-background-networking", "--disable-component-update"]
        command += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=20000", "--dump-dom"]
        try:
            address = f"http://127.0.0.1:{server.server_port}/"
            page = subprocess.run([*command, address], capture_output=True, text=True, timeout=300).stdout
        finally:
            server.shutdown()
    assert '<output id="answer">Ready' in page
    shown = re.findall(r'<figcaption title="(.*?)">(\d)<', page)
    with torch.no_grad():
        chances, digits = model.logits(samples).softmax(1).max(1)
    assert [int(digit) for _, digit in shown] == digits.tolist() and len(set(digits.tolist())) == 10
    assert [float(chance) for chance, _ in shown] == pytest.approx(chances.tolist(), abs=1e-4)


def test_the_manuals_host(tmp_path, monkeypatch):
    """Follows the page as a reader would."""
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/standalone.md").read_text()
    for language, name in {"python": "smoother.py", "c": "main.c", "cmake": "CMakeLists.txt"}.items():
        (tmp_path / name).write_text(re.search(rf"(?s)```{language}\n(.*?)```", page)[1])
    torch.manual_seed(0)
    script = runpy.run_path(str(tmp_path / "smoother.py"))
    assert call(*shlex.split(re.search(r"(?m)^rushlight (build .*)", page)[1])).status == 0
    printed = subprocess.check_output([build_project(tmp_path, tmp_path / "build")], text=True)
    torch.manual_seed(0)
    eager = script["Smoother"]()
    wanted = [number for _ in range(3) for number in eager(torch.ones(2, 4), 0.5)[0].tolist()]
    assert [float(word) for word in printed.split()] == pytest.approx(wanted, abs=1e-5)
