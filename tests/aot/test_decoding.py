"""A language model's whole loop of decoding in one library."""

import pytest
import torch
from torch import nn

import rushlight
from decoders import DEPTH, KEY_HEADS, Loop
from standalone import build, compare


@pytest.mark.parametrize(("precision", "cache_bytes"), [(None, 4), ("int4", 2)])
def test_the_cache_grows_where_it_lies(precision, cache_bytes, tmp_path):
    """Were it copied for each token, the workspace would have room for one more of its tensors."""

    class Decoder(Loop):
        def forward(self, prompt):
            logits, cache = self.step(prompt)
            left = prompt[0, 0]
            while left > 0:
                logits, cache = self.step(logits.argmax(-1, keepdim=True), cache)
                left = left - 1
            return logits

    torch.manual_seed(0)
    capacity, prompt = 100_000, torch.tensor([[20, 4, 8, 15, 16]])
    module = rushlight.script(Decoder(layers=1).eval(), (prompt,))
    module = rushlight.quantize(module, precision) if precision else module
    library = build(module, ["int64[1,5]"], tmp_path, capacity=capacity)
    with library.start(threads=2) as model, torch.no_grad():
        torch.testing.assert_close(model(prompt), module(prompt), rtol=1e-3, atol=1e-3)
    keys = cache_bytes * KEY_HEADS * DEPTH * capacity
    assert 2 * keys < library.description["workspace_bytes"] < 2.5 * keys


class Tied(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.embed, self.head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        rows = self.embed(tokens)
        return rows, self.head(rows.tanh())


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8", "int4"])
def test_a_tied_embedding_is_stored_once(precision, target, tmp_path):
    words, width = 1003, 128
    tokens = torch.tensor([[0, 15, 16, 500], [1002, 992, 991, 15]])
    module = rushlight.script(Tied(words, width).eval(), (tokens,))
    module = rushlight.quantize(module, precision) if precision else module
    library = build(module, ["int64[2,4]"], tmp_path, target=target)
    each = {None: 4, "bfloat16": 2}.get(precision, 1)
    assert library.description["weights_bytes"] < 1.2 * each * words * width
    with library.start() as model, torch.no_grad():
        (rows, logits), wanted = model(tokens), module(tokens)
    assert torch.equal(rows, wanted[0])
    torch.testing.assert_close(logits, wanted[1], rtol=1e-3, atol=1e-3)


def test_generate_of_transformers_builds_whole(tmp_path):
    transformers = pytest.importorskip("transformers", reason="`make test-wide` installs it")

    class Generator(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"vocab_size": 99, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
            heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
            config = transformers.LlamaConfig(**sizes, **heads, tie_word_embeddings=True, pad_token_id=2)
            self.model = transformers.LlamaForCausalLM(config)

        def forward(self, prompt, count):
            options = {"do_sample": True, "temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.1}
            return self.model.generate(prompt, min_new_tokens=count, max_new_tokens=count, **options)

    torch.manual_seed(0)
    module = Generator().eval()
    calls = [(torch.randint(3, 99, (1, 7)), count) for count in (9, 80, 1)]
    library = build(module, ["int64[1,7]", "int"], tmp_path, example=calls[0])
    with library.start() as model:
        assert [len(tokens[0]) for tokens in compare(model, module, calls)] == [16, 87, 8]
