import copy
import re
import subprocess

import pytest
import torch
from torch import nn

import rushlight
from oracle import assert_same
from programs import build_project
from standalone import HOST, SOURCES, WARNINGS, LibraryError, build, check, link, plain, run


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.tensor(0.25))

    def forward(self, x):
        self.level = 0.5 * self.level + 0.01 * x.sum()
        return (0.1 * x.flip(0).cumsum(0) + self.level).cos()

    @rushlight.export
    def add(self, total, x):
        total += x


class Grower(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.ones(2))

    def forward(self, x):
        self.seen = torch.cat([self.seen, x])
        return self.seen.cumsum(0)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, example = tmp_path_factory.mktemp("pair"), (torch.ones(8),)
    inputs = {"forward": ["float32[n<=8]"], "add": ["float32[4]", "float32[4]"]}
    return [
        build(Cell(), inputs, folder / "cell", example=example, name="cell"),
        build(Grower(), ["float32[n]"], folder / "grower", example=example, name="grower"),
    ]


def assert_fed_back(result):
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    x, cell = torch.ones(8), Cell()
    for _ in range(2000):
        x = cell(x)
    ours = torch.tensor([float(line) for line in result.stdout.split()])
    torch.testing.assert_close(ours, x, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "flags", [["-std=c99", "-fsanitize=address,undefined"], ["-xc++", "-std=c++11"]], ids=["c", "c++"]
)
def test_two_models_in_one_host(pair, flags, tmp_path):
    sources = [*flags, SOURCES / "interface.c", "-xnone", *(library.archive for library in pair)]
    host = link(HOST, sources, tmp_path / "host", *(f"-I{library.folder}" for library in pair))
    assert_fed_back(run(HOST, host))


def test_cmake_adds_both_folders(pair, tmp_path):
    folders = "".join(f'add_subdirectory("{library.folder}" {library.name})\n' for library in pair)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.15)\nproject(host C)\n{folders}"
        f'add_executable(host "{SOURCES}/interface.c")\ntarget_link_libraries(host cell grower pthread)\n'
    )
    assert_fed_back(run(HOST, build_project(tmp_path, tmp_path / "build")))


def test_a_library_has_no_variables(pair):
    for library in pair:
        sections = subprocess.check_output(["size", "-A", library.archive], text=True)
        assert ".text" in sections
        assert re.findall(r"(?m)^\.t?(?:bss|data(?!\.rel\.ro))\S* +[1-9]", sections) == []


NASTY = '*/ "\\ ??/\n#error %s%n \x1b é\U0001f600 model_ @NAME@ \\'


class Awkward(nn.Module):
    def forward(self, int, context, größe, NULL, _Bool: float, results: int):  # noqa: N803
        if results == 1:
            raise ValueError('*/ "\\ ??/\n#error %s%n é')
        values = {NASTY: int + context, "": größe * _Bool, "a b": NULL + 1, "a_b": results, "errno": NASTY}
        return values, {"2": [True, None]}

    @rushlight.export
    def state_reset(self, x):
        return {"class": x + 1, "stdout": x + 2}

    @rushlight.export
    def forward_results(self):
        pass


def test_users_text_stays_text(tmp_path):
    arguments = (*torch.randn(4, 3), 0.5, 0)
    sizes = ["float32[for]", "float32[for]", "float32[results]", "float32[int64_t]"]
    inputs = {"forward": [*sizes, "float", "int"], "state_reset": ["float32[3]"], "forward_results": []}
    library = build(Awkward(), inputs, tmp_path, example=arguments, name="3d-model.v2")
    wanted = plain(Awkward()(*arguments))
    with library.start() as model:
        assert_same(model(*arguments), wanted)
        assert_same(model.call("state_reset", arguments[0]), Awkward().state_reset(arguments[0]))
        assert model.call("forward_results") is None
        with pytest.raises(LibraryError, match="RAISED: .*"):
            model(*arguments[:-1], 1)
    assert_same(library.run_host(*arguments), wanted)
    for language in ["c", "c++"]:
        command = [
            "cc",
            f"-x{language}",
            *WARNINGS,
            "-trigraphs",
            "-fsyntax-only",
            tmp_path / "3d-model.v2.h",
        ]
        subprocess.run(command, check=True)
    assert all(path.read_bytes().isascii() for path in tmp_path.glob("3d-model.v2*") if "." in path.name[11:])


@pytest.mark.parametrize("name", ["../up", "a b", 'a"b', "-lm", "é", "a;b"])
def test_a_name_that_files_cannot_have(name, tmp_path):
    with pytest.raises(ValueError, match="cannot be called"):
        build(Grower(), ["float32[2]"], tmp_path / "lib", example=(torch.ones(2),), name=name)
    assert list(tmp_path.rglob("*.*")) == []


def test_results_that_differ_between_calls_are_a_union(tmp_path):
    def either(x, whole: bool):
        return (x * 2, 3) if whole else x.sum()

    calls = [(torch.randn(3), True), (torch.randn(3), False)]
    library = check(either, ["float32[3]", "bool"], calls, tmp_path)
    assert len(library.description["methods"][0]["forms"]) == 2
    for arguments in calls:
        assert_same(library.run_host(*arguments), plain(either(*arguments)))


def test_one_output_as_a_result_and_in_two_variables(tmp_path):
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = torch.zeros(3), torch.ones(3)

        def forward(self, x):
            self.a = self.b = self.a + 2 * self.b + x
            return self.a

    check(Shared(), ["float32[3]"], [(x,) for x in torch.randn(4, 3)], tmp_path)


def test_building_again_gives_the_same_files(tmp_path):
    model = nn.Sequential(nn.Linear(48, 64), nn.ELU(), nn.Linear(64, 12)).eval()
    for folder in "ab":
        build(copy.deepcopy(model), ["float32[n,48]"], tmp_path / folder, example=(torch.ones(2, 48),))
    for path in (tmp_path / "a").iterdir():
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes(), path.name
