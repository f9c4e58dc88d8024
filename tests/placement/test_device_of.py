import copy
import dataclasses

import pytest
import torch
from torch import nn

import rushlight
from devices import CPU, DEVICE
from oracle import reloaded
from rushlight import PlacementError, device_of, dtype_of


def holding(**attributes):
    module = nn.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def there(*size, **options):
    return torch.ones(size, device=DEVICE, **options)


@dataclasses.dataclass
class Cache:
    keys: torch.Tensor


@pytest.mark.parametrize(
    "build",
    [
        lambda: holding(inner=holding(weight=nn.Parameter(there(2)))),
        lambda: holding(inner=holding(mean=nn.Buffer(there(2)))),
        lambda: holding(inner=holding(table=there(2))),
        lambda: holding(tables={"a": [(there(2),)]}),
        lambda: holding(cache=Cache(there(2))),
        lambda: holding(weight=nn.Parameter(there(2)), left_behind=torch.ones(2, dtype=torch.float64)),
        lambda: holding(scale=nn.Parameter(torch.tensor(2.0)), weight=nn.Parameter(there(2))),
        lambda: holding(scale=nn.Parameter(there())),
        lambda: holding(steps=nn.Buffer(there(2, dtype=torch.int64)), table=there(2)),
        lambda: nn.LazyLinear(2, device=DEVICE),
    ],
)
def test_what_decides(build):
    assert (device_of(build()), dtype_of(build())) == (DEVICE, torch.float32)


def test_a_spread_module_lists_what_is_where():
    base = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).to(DEVICE)
    model = holding(base=base, head=nn.Sequential(nn.Linear(2, 2).double(), nn.Linear(2, 2, device=DEVICE)))
    with pytest.raises(PlacementError, match=f"one device:\n  {DEVICE}: base, head.1\n  cpu: head.0$"):
        device_of(model, default=CPU)
    with pytest.raises(PlacementError, match="\n  torch.float32: base, head.1\n  torch.float64: head.0$"):
        dtype_of(model)
    with pytest.raises(PlacementError, match="cpu: 0, 1, 2, 3, 4, 5, 6, 7 and 2 more"):
        device_of(nn.Sequential(*(nn.Linear(1, 1) for _ in range(10)), base))


def test_only_a_cpu_scalar_may_sit_beside_another_device():
    assert device_of(holding(scale=nn.Buffer(torch.tensor(1.0)))) == CPU
    with pytest.raises(PlacementError):
        device_of(holding(scale=nn.Buffer(there()), mean=nn.Buffer(torch.ones(2))))


def test_no_tensors():
    cyclic = []
    cyclic.append(cyclic)
    for ask in (device_of, dtype_of):
        with pytest.raises(PlacementError, match="default="):
            ask(nn.ReLU())
        assert ask(holding(cyclic=cyclic), default=None) is None
        with pytest.raises(TypeError, match="takes a module, not Tensor"):
            ask(torch.ones(1))
    assert dtype_of(holding(steps=nn.Buffer(torch.arange(2))), default=torch.half) == torch.half
    assert issubclass(PlacementError, RuntimeError)


@pytest.mark.parametrize(
    "form", [lambda m: m, reloaded, rushlight.freeze, lambda m: reloaded(rushlight.freeze(m))]
)
def test_compiled_modules_have_a_device_and_a_dtype(form):
    m = form(rushlight.script(nn.Sequential(nn.Linear(2, 2)).eval(), torch.ones(1, 2)))
    assert (m.device, m.dtype) == (CPU, torch.float32)
    m.to(DEVICE, torch.float64)
    assert (m.device, m.dtype) == (DEVICE, torch.float64)
    assert device_of(holding(inner=m)) == DEVICE
    assert m(there(1, 2, dtype=torch.float64)).device == DEVICE


def test_a_modules_own_device_and_dtype_win():
    class Own(nn.Linear):
        def __init__(self):
            super().__init__(2, 2)
            self.dtype = "mine"

        @property
        def device(self):
            return "elsewhere"

    m = rushlight.script(Own(), torch.ones(2))
    assert (m.device, m.dtype, device_of(m)) == ("elsewhere", "mine", CPU)
    assert reloaded(m).dtype == "mine"
    assert not hasattr(rushlight.script(lambda x: x), "device")


class Asking(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
        self.plain = holding(table=torch.ones(2), size=2)

    def forward(self, x):
        devices = x.device, next(self.parameters()).device, device_of(self.base), device_of(self.plain)
        return *devices, dtype_of(self.base), dtype_of(self.plain), device_of(nn.ReLU(), default=None)


@pytest.mark.parametrize("form", [lambda m: m, reloaded])
def test_in_compiled_code_they_are_run_time_values(form):
    eager = Asking()
    m = form(rushlight.script(copy.deepcopy(eager), torch.ones(2)))
    assert m(torch.ones(2)) == eager(torch.ones(2))
    for one in (eager, m):
        rushlight.place_like(one, there(dtype=torch.float64))
        one.base[1].num_batches_tracked = torch.tensor(0)
    assert m(there(2)) == eager(there(2)) == (*[DEVICE] * 4, torch.float64, torch.float64, None)

    messages = []
    for one in (eager, m):
        one.base[2].to_empty(device=CPU)
        with pytest.raises(PlacementError) as caught:
            one(there(2))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_decorated_class_reads_its_own_device():
    @rushlight.script
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(2))

        def forward(self):
            return torch.zeros(2, device=self.device, dtype=self.dtype) + self.weight

    m = Noisy()
    assert m().device == CPU
    result = reloaded(m).to(DEVICE, torch.float64)()
    assert (result.device, result.dtype) == (DEVICE, torch.float64)
