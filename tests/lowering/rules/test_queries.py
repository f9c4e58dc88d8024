import torch

from rule_tables import check_table

FORMATS = """
    (x + 1).is_contiguous(memory_format=torch.channels_last)
    (x + 1)[:, ::2].is_contiguous(memory_format=torch.channels_last)
    (x + 1)[0].is_contiguous(memory_format=torch.channels_last)
    (x + 1).is_contiguous(memory_format=torch.contiguous_format)
    (x + 1).is_contiguous(memory_format=torch.channels_last_3d)
    (x[None] + 1).contiguous(memory_format=torch.channels_last_3d)
    x[None].clone(memory_format=torch.channels_last_3d).is_contiguous(memory_format=torch.channels_last_3d)
"""


def test_memory_formats(tmp_path):
    images = torch.randn(2, 4, 3, 5)
    layouts = images, images.contiguous(memory_format=torch.channels_last), torch.randn(2, 4, 1, 1)
    check_table(FORMATS, tmp_path, *({"x": x} for x in layouts))
