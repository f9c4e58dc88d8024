"""Every entry of torch's own `module_db` in float32, in both modes, on a spread of its samples."""

import functools

import torch
from torch import nn
from torch.testing._internal.common_modules import module_db

from torch_operators import spread

TITLE = "Modules (`module_db`, float32)"
TARGET = 0.95


class WithKeywords(nn.Module):
    def __init__(self, module, keywords):
        super().__init__()
        self.module, self.keywords = module, keywords

    def forward(self, arguments, values):
        return self.module(*arguments, **{keyword: values[n] for n, keyword in enumerate(self.keywords)})


def build(info):
    pairs = []
    for training in (False, True):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=torch.float32, requires_grad=False, training=training
        )
        for sample in spread(sample for sample in samples if sample.forward_input is not None):
            made, call = sample.constructor_input, sample.forward_input
            module = info.module_cls(*made.args, **made.kwargs).float().train(training)
            if isinstance(module, nn.modules.lazy.LazyModuleMixin):
                # The dry run that torch asks for before a lazy module is saved or optimised.
                module(*call.args, **call.kwargs)
            if call.kwargs:
                pairs.append(
                    (WithKeywords(module, tuple(call.kwargs)), [(call.args, tuple(call.kwargs.values()))])
                )
            else:
                pairs.append((module, [call.args]))
    return pairs


def entries():
    for info in module_db:
        yield info.name, functools.partial(build, info)
