"""Small language models, whose caches grow by `cat`, in the ways that people write them."""

import math

import torch
import torch.nn.functional as F
from torch import nn

WORDS, HEADS, KEY_HEADS, DEPTH = 50, 6, 2, 16
WIDTH = HEADS * DEPTH


def repeated(x, times):
    batch, heads, length, depth = x.shape
    return x[:, :, None].expand(batch, heads, times, length, depth).reshape(batch, -1, length, depth)


def grouped(q, k, v, is_causal=False):
    return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=True)


def expanded(q, k, v, is_causal=False):
    times = q.shape[1] // k.shape[1]
    return F.scaled_dot_product_attention(q, repeated(k, times), repeated(v, times), is_causal=is_causal)


def interleaved(q, k, v, is_causal=False):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)


def as_written(q, k, v, is_causal=False):
    times = q.shape[1] // k.shape[1]
    scores = q @ repeated(k, times).transpose(-1, -2) / math.sqrt(q.shape[-1])
    if is_causal:
        scores = scores + torch.full(scores.shape[-2:], -math.inf, dtype=q.dtype).triu(1)
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ repeated(v, times)


ATTENTIONS = [grouped, expanded, interleaved, as_written]


class Layer(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend
        self.norm = nn.RMSNorm(WIDTH)
        self.q, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.k, self.v = nn.Linear(WIDTH, KEY_HEADS * DEPTH), nn.Linear(WIDTH, KEY_HEADS * DEPTH)

    def forward(self, x, past):
        normed = self.norm(x)
        q, k, v = (f(normed).unflatten(-1, (-1, DEPTH)).transpose(1, 2) for f in (self.q, self.k, self.v))
        if past is not None:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        mixed = self.attend(q, k, v, is_causal=past is None)
        return x + self.out(mixed.transpose(1, 2).flatten(2)), (k, v)


class Step(nn.Module):
    """It is given the cache, and gives the next."""

    def __init__(self, attend=grouped, layers=2):
        super().__init__()
        self.embed, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.layers = nn.ModuleList(Layer(attend) for _ in range(layers))

    def forward(self, tokens, cache=None):
        x, grown = self.embed(tokens), []
        for i, layer in enumerate(self.layers):
            x, pair = layer(x, None if cache is None else cache[i])
            grown.append(pair)
        return self.head(x[:, -1]), grown


class Loop(nn.Module):
    """It reads a prompt, and then makes so many tokens."""

    def __init__(self, attend=grouped, layers=2):
        super().__init__()
        self.step = Step(attend, layers)

    def forward(self, prompt, count):
        logits, cache = self.step(prompt)
        tokens = prompt
        for _ in range(count):
            token = logits.argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, token], 1)
            logits, cache = self.step(token, cache)
        return tokens, logits


class Streaming(Loop):
    """It gives each token to `emit`, until that says to stop. Its first turn reads the prompt."""

    def forward(self, prompt, most, emit):
        tokens, cache = prompt, None
        for _ in range(most):
            logits, cache = self.step(tokens if cache is None else tokens[:, -1:], cache)
            tokens = torch.cat([tokens, logits.argmax(-1, keepdim=True)], 1)
            if not emit(int(tokens[0, -1])):
                break
        return tokens.shape[1]


class Stateful(nn.Module):
    """It keeps its cache between calls."""

    def __init__(self, attend=grouped, layers=2):
        super().__init__()
        self.step = Step(attend, layers)
        self.cache = None

    def forward(self, tokens):
        logits, self.cache = self.step(tokens, self.cache)
        return logits
