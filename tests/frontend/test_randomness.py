import torch

from oracle import check


def test_seeding_and_restoring_the_generator():
    def noisy(x, seed):
        state = torch.get_rng_state()
        torch.manual_seed(seed)
        seeded = torch.rand_like(x)
        torch.set_rng_state(state)
        return seeded, torch.rand_like(x)

    check(noisy, (torch.ones(3), 7), (torch.ones(2, 2), -1))


def test_broadcast_shapes_of_run_time_sizes():
    def common(x, y):
        return list(torch.broadcast_shapes(x.shape, y.shape, 1))

    check(common, *[(torch.ones(a), torch.ones(b)) for a, b in [((2, 1), (3,)), ((), (0, 4)), ((2,), (3,))]])
