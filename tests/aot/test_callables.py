"""A host's functions as arguments. NAME_run.c prints each call, and answers from its command line."""

import json

import numpy as np
import pytest
import torch

import rushlight
from decoders import WORDS, Streaming
from oracle import assert_same
from standalone import HOST, SOURCES, build, plain, run


class Answers:
    """What NAME_run.c makes of a callable's argument. The last answer is repeated."""

    def __init__(self, *answers):
        self.answers = answers

    def bound(self, name, calls):
        left = list(self.answers)

        def answer(*given):
            calls.append({name: [one.flatten().tolist() if torch.is_tensor(one) else one for one in given]})
            return left.pop(0) if len(left) > 1 else left[0]

        return answer


def bound(arguments, names, calls):
    pairs = zip(arguments, names, strict=True)
    return tuple(one.bound(name, calls) if isinstance(one, Answers) else one for one, name in pairs)


def run_host(library, arguments, *options):
    words = []
    for number, one in enumerate(arguments):
        if torch.is_tensor(one):
            np.save(library.folder / f"in{number}.npy", one.numpy())
            words.append(f"in{number}.npy")
        else:
            words.append(",".join(map(json.dumps, one.answers if isinstance(one, Answers) else [one])))
    return run(library.target, library.host, *words, "-o", "out", *options)


def library_of(program, inputs, arguments, folder, **options):
    return build(program, inputs, folder, example=bound(arguments, inputs, []), **options)


def check(program, inputs, calls, folder, **options):
    """The host has eager's calls, in eager's order, and then eager's result. Gives the library."""
    library = library_of(program, inputs, calls[0], folder, **options)
    names = [one["name"] for one in library.description["methods"][0]["arguments"]]
    for arguments in calls:
        wanted = []
        with torch.no_grad():
            wanted.append(plain(program(*bound(arguments, names, wanted))))
        result = run_host(library, arguments)
        assert result.returncode == 0, result.stderr
        assert_same([json.loads(line) for line in result.stdout.splitlines()], wanted, "the calls")
    return library


def test_each_kind_of_value_goes_out_and_comes_back(tmp_path, target):
    def program(x, tell, count, scale, agrees):
        tell(x.t() * 2, x[0].long(), x > 1, len(x), 0.5, len(x) > 1)
        tell(x.t()[:, :1], x[-1].long(), x[0, 0] > 1, True, 3, False)
        return count() * scale(x.sum().item()), count(), agrees(count())

    inputs = ["float32[n<=4,3]", "(float32[3,k], int64[3], bool[...], int, float, bool) -> None"]
    inputs += ["() -> int", "(float) -> float", "(int) -> bool"]
    rest = Answers(None), Answers(2**40, -3, 5), Answers(-0.25), Answers(True)
    library = library_of(program, inputs, (torch.ones(2, 3), *rest), tmp_path, target=target)
    result = run_host(library, (torch.arange(6.0).view(2, 3), *rest))
    assert result.stdout.splitlines() == [
        '{"tell": [[0.0, 6.0, 2.0, 8.0, 4.0, 10.0], [0, 1, 2], [false, false, true, true, true, true], '
        "2, 0.5, true]}",
        '{"tell": [[0.0, 1.0, 2.0], [3, 4, 5], [false], 1, 3.0, false]}',
        '{"count": []}',
        '{"scale": [15.0]}',
        '{"count": []}',
        '{"count": []}',
        '{"agrees": [5]}',
        f"[{-(2.0**38)}, -3, true]",
    ], result.stderr
    assert "void (*tell)(void* user, const float*, int64_t, const int64_t*, const bool*" in " ".join(
        library.header.split()
    )


def test_calls_are_neither_shared_nor_dropped_nor_made_on_a_path_not_taken(tmp_path):
    def program(x, ask):
        ask(1)
        same = ask(1) + ask(1)
        for value in x:
            if value > 0:
                same += ask(2)
        for _ in range(3):
            ask(3)
        return same + (ask(4) if x.sum() > 0 else 0)

    answers = Answers(*range(1, 20))
    vectors = [[1.0, -1.0, 2.0], [-1.0, -2.0], [3.0]]
    check(
        program, ["float32[n]", "(int) -> int"], [(torch.tensor(one), answers) for one in vectors], tmp_path
    )


def test_a_call_that_starts_again_with_more_room_repeats_no_call(tmp_path):
    def program(x, take):
        kept = []
        while (number := take(len(kept))) >= 0:
            kept.append(x * number)
        return torch.stack(kept).sum().item()

    calls = [(torch.ones(2), Answers(*range(count), -1)) for count in (3, 300)]
    assert not check(program, ["float32[2]", "(int) -> int"], calls, tmp_path).is_bounded


def test_a_call_that_starts_again_on_another_path_repeats_no_call(tmp_path):
    def program(x, choose):
        y = x if choose(1) else x[None]
        z = y if choose(y.dim()) else y.long()
        return z.dim(), z.is_floating_point(), choose(7)

    calls = [(torch.ones(2), Answers(a, b, True)) for a in (True, False) for b in (True, False)]
    check(program, ["float32[2]", "(int) -> bool"], calls, tmp_path)


def test_with_a_workspace_only_so_many_results_are_kept(tmp_path):
    def program(x, ask):
        while ask() > 0:
            x = x + 1
        return x.sum().item() if ask() == 0 else (x.sum().item(), 1)

    calls = [(torch.ones(2), Answers(*range(count, -1, -1), last)) for count in (9, 99) for last in (0, 1)]
    library = check(program, ["float32[2]", "() -> int"], calls[:2], tmp_path)
    assert library.is_bounded
    first, second = sorted((run_host(library, call) for call in calls[2:]), key=lambda one: one.returncode)
    assert (first.returncode, second.returncode) == (0, 1) and "than it had room to keep" in second.stderr
    assert first.stdout.count("ask") == second.stdout.count("ask") == 101


@pytest.mark.parametrize(
    "program",
    [
        lambda x, ask: torch.vmap(lambda row: row * ask())(x),
        lambda x, ask: torch.func.grad(lambda y: y.sum() * ask())(x),
        lambda x, ask: x.clone().apply_(lambda value: value * ask()),
    ],
)
def test_a_call_inside_a_transform_or_for_each_element_is_refused(program, tmp_path):
    with pytest.raises(rushlight.CompileError, match="cannot build"):
        library_of(program, ["float32[2]", "() -> float"], (torch.ones(2), Answers(2.0)), tmp_path)


def test_calls_before_a_failure_stand(tmp_path):
    def program(x, emit):
        for i in range(4):
            emit(x[int(x[i])].item())

    arguments = torch.tensor([1, 2, 9, 0]), Answers(None)
    result = run_host(library_of(program, ["int64[4]", "(int) -> None"], arguments, tmp_path), arguments)
    assert (result.returncode, result.stdout) == (1, '{"emit": [2]}\n{"emit": [9]}\n')
    assert "test_callables.py" in result.stderr


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    torch.manual_seed(0)
    prompt = torch.randint(WORDS, (1, 9))
    calls = [(prompt, 12, Answers(True)), (prompt[:, :3], 12, Answers(True, True, False))]
    inputs = ["int64[1,n<=16]", "int", "(int) -> bool"]
    return check(Streaming().eval(), inputs, calls, tmp_path_factory.mktemp("decoder"))


def test_a_host_gets_each_token_and_may_stop(decoder):
    result = run(HOST, decoder.link(SOURCES / "streaming.c"))
    assert (result.returncode, result.stdout) == (0, "3 of 3\nargument 'emit' is null\n")


def test_the_json_describes_a_callable(decoder):
    (method,) = decoder.description["methods"]
    assert method["arguments"][2] == {
        "name": "emit",
        "type": "callable",
        "takes": [{"type": "int"}],
        "gives": "bool",
    }
    assert [one["type"] for one in method["parameters"][-2:]] == ["bool (*)(void*, int64_t)", "void*"]


@pytest.mark.parametrize(
    ("form", "error", "message"),
    [
        ("(int, int) -> None", rushlight.CompileError, "takes 2, but the number of arguments here is 1"),
        ("(int) -> None", rushlight.CompileError, "takes int as argument 1, but it is given a tensor"),
        ("(int64[2]) -> None", rushlight.CompileError, "a tensor of int64 with rank 1 as argument 1"),
        ("(float32[3]) -> None", rushlight.CompileError, "test_callables.py"),
        ("(float32[2]) -> float32[2]", ValueError, "a callable gives None, int, float or bool"),
        ("((int)) -> None", ValueError, "a callable takes int, float, bool, or a dtype with sizes"),
        ("(float32[k<=2]) -> None", ValueError, "has no bound"),
    ],
)
def test_a_form_that_does_not_fit_is_refused(form, error, message, tmp_path):
    def program(x, emit):
        emit(x)

    with pytest.raises(error, match=message):
        library_of(program, ["float32[2]", form], (torch.ones(2), Answers(None)), tmp_path / "lib")
    assert not (tmp_path / "lib").exists()
