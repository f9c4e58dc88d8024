import pytest
import torch
from torch import nn
from torch.nn.attention import flex_attention as flex

from oracle import check, check_built

pytestmark = pytest.mark.filterwarnings("ignore:.*(return_lse|flex_attention)")


@pytest.fixture(autouse=True)
def _eager_does_without_dynamo(monkeypatch):
    monkeypatch.setattr(flex, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True)


def calls(heads=2):
    return [
        (torch.randn(b, heads, n, 4), torch.randn(b, 2, n, 4), torch.randn(b, 2, n, 3))
        for b, n in [(1, 6), (2, 9)]
    ]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("slopes", torch.tensor([0.1, 0.2, 0.3, 0.4]))

    def forward(self, q, k, v):
        def biased(score, batch, head, row, column):
            return score - self.slopes[head] * (row - column).abs()

        q = q.transpose(1, 2).contiguous().transpose(1, 2)
        result, lse = flex.flex_attention(q, k, v, biased, enable_gqa=True, return_lse=True)
        return result, lse, result.transpose(1, 2).is_contiguous()


def test_a_score_function_with_grouped_queries():
    check_built(lambda: (Attention(), [*calls(heads=4), *calls(heads=3)]))


def test_a_block_mask_that_is_made_inside():
    def windowed(q, k, v):
        n = q.size(2)
        earlier = flex.and_masks(lambda b, h, i, j: j < i, lambda b, h, i, j: i - j < n // 2)
        mask = flex.create_block_mask(earlier, None, None, n, n, q.device, BLOCK_SIZE=4)
        result, aux = flex.flex_attention(
            q, k, v, block_mask=mask, scale=0.3, return_aux=flex.AuxRequest(lse=True)
        )
        return result, aux.lse, mask.kv_indices, mask.q_num_blocks, mask.full_q_indices

    check(windowed, *calls())


def test_a_block_mask_that_is_made_outside_checks_the_lengths():
    mask = flex.create_block_mask(lambda b, h, i, j: i >= j, None, None, 6, 6, "cpu")
    check(lambda q, k, v: flex.flex_attention(q, k, v, block_mask=mask), *calls())


def test_the_mask_of_a_score_function():
    def hidden(x):
        return flex.create_mask(lambda s, b, h, i, j: s.where(i > j, -torch.inf), 1, 2, len(x), 3, x.device)

    check(hidden, torch.ones(2), torch.ones(4))
