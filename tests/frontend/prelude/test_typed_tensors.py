import torch

from oracle import check


def test_isinstance_goes_by_dtype_device_and_layout():
    def classify(x):
        return [
            isinstance(x, torch.LongTensor),
            isinstance(x, (int, torch.FloatTensor, torch.BoolTensor)),
            isinstance(x, torch.cuda.FloatTensor),
            isinstance(x.to_sparse(), (torch.FloatTensor, torch.sparse.LongTensor)),
            isinstance(x.dim() if x.sum() > 2 else x, (int, torch.DoubleTensor)),
        ]

    check(classify, torch.ones(2), torch.arange(4), torch.ones(1, dtype=torch.bool), torch.ones(2).double())
