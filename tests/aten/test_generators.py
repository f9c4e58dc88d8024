import copy

import pytest
import torch
from torch import nn

import rushlight
from oracle import check, check_built, reloaded


class Noise(nn.Module):
    def __init__(self):
        super().__init__()
        self.stream = torch.Generator().manual_seed(3)
        self.others = [self.stream, torch.Generator().manual_seed(4)]

    def forward(self, x):
        shuffled = x[torch.randperm(len(x), generator=self.others[int(x.sum() > 0)])]
        return shuffled + torch.empty_like(x).normal_(generator=self.stream if x.dim() > 1 else None)


CALLS = [(torch.ones(3, 2),), (-torch.arange(5.0),), (torch.ones(3, 2),)]


def test_a_generator_of_a_module_advances_with_each_call():
    check_built(lambda: (Noise(), CALLS))


@pytest.mark.parametrize("copy_of", [reloaded, rushlight.freeze, copy.deepcopy])
def test_a_copy_goes_on_from_the_same_state_by_itself(copy_of):
    module, eager = Noise().eval(), Noise()
    compiled = rushlight.script(module, CALLS[0])
    torch.testing.assert_close(compiled(*CALLS[0]), eager(*CALLS[0]))
    assert torch.equal(module.stream.get_state(), eager.stream.get_state())
    twin, want = copy_of(compiled), eager(*CALLS[0])
    torch.testing.assert_close([twin(*CALLS[0]), compiled(*CALLS[0])], [want, want])


def test_a_generator_as_an_argument():
    def draw(x, generator=None):
        device = generator.device if isinstance(generator, torch.Generator) else x.device
        return torch.multinomial(x.to(device), 2, generator=generator), generator

    x = torch.rand(9)
    compiled = rushlight.script(draw, (x, torch.Generator()))
    for version in (compiled, reloaded(compiled)):
        ours, theirs = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
        drawn, returned = version(x, ours)
        assert torch.equal(drawn, draw(x, theirs)[0]) and returned is ours
        assert torch.equal(ours.get_state(), theirs.get_state())
        assert version(x)[1] is None


def test_a_generator_that_is_made_inside():
    def seeded(x, seed):
        generator = torch.Generator(device=x.device).manual_seed(seed)
        state, twin = generator.get_state(), generator.clone_state()
        draws = [torch.randn(x.shape, generator=generator) for _ in range(len(x))]
        again = torch.rand(2, generator=generator.set_state(state))
        return draws, again, torch.bernoulli(x, generator=twin), twin.initial_seed()

    check(seeded, (torch.rand(2), 5), (torch.rand(3, 2), 77))


def test_the_default_generator_stays_the_process_s_own():
    def mixed(x):
        first = torch.rand(x.shape, generator=torch.default_generator)
        return first, torch.rand(2, generator=torch.manual_seed(len(x))), torch.rand(2)

    check(mixed, torch.ones(2), torch.ones(3))
