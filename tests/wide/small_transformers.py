"""Builds any model of transformers with a small random config, and inputs for it. No suite itself."""

import inspect
import re

import torch
import transformers
from transformers import AutoConfig, PretrainedConfig

import rushlight

transformers.logging.set_verbosity_error()

WIDTH, HEADS, VOCABULARY, LAYERS = 32, 4, 128, 2
#: The arguments of `shrunk`, to try in turn.
WAYS = (True, LAYERS), (True, 4), (False, LAYERS, True), (True, 6, True), (False, LAYERS)
#: A larger model is skipped.
MOST_PARAMETERS = 60_000_000
#: What a config's number is cut down to, by its name.
SIZES = {
    "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size embedding_dim hidden_dim mlp_dim "
    "word_embed_proj_dim projection_dim pooler_hidden_size lru_width out_hidden_size d_embed "
    "attention_hidden_size output_hidden_size hidden_size_per_layer_input": WIDTH,
    "intermediate_size ffn_dim d_ff n_inner d_inner encoder_ffn_dim decoder_ffn_dim ffn_hidden_size dff "
    "moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp shared_intermediate_size "
    "expert_ffn_hidden_size dense_intermediate_size feed_forward_size dim_ff": 2 * WIDTH,
    "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
    "attention_heads num_key_value_heads num_kv_heads": HEADS,
    "head_dim d_kv d_head attention_head_dim v_head_dim qk_rope_head_dim qk_nope_head_dim rotary_dim "
    "kv_channels global_head_dim": WIDTH // HEADS,
    "num_experts num_local_experts n_routed_experts moe_num_experts": 4,
    "num_experts_per_tok moe_k moe_topk top_k_experts": 2,
    "n_group topk_group first_k_dense_replace": 1,
    "kv_lora_rank q_lora_rank": 16,
}
DEPTHS = [
    "num_hidden_layers",
    "num_layers",
    "n_layer",
    "n_layers",
    "encoder_layers",
    "decoder_layers",
    "num_decoder_layers",
    "depth",
    "num_encoder_layers",
]


#: A number whose name has one of these is no width.
NO_WIDTH = re.compile(
    r"token|_id|position|image|patch|rate|length|window|theta|fft|mel|bins|chunk|stride|kernel"
)


def divided(name, value):
    """For the configs whose widths have names of their own, and must stay in proportion."""
    if isinstance(value, (list, tuple)):
        return type(value)(divided(name, item) for item in value)
    is_width = type(value) is int and value >= 128 and not NO_WIDTH.search(name)
    return value // 16 if is_width and value % 64 == 0 and "vocab" not in name else value


def shrunk(config, narrow, layers, divide=False):
    """The config with few layers. With `narrow` the usual widths are small, and with `divide` all are."""
    values = {name: value for name, value in vars(config).items() if not name.startswith("_")}
    changes = {
        name: shrunk(value, narrow, layers, divide)
        for name, value in values.items()
        if isinstance(value, PretrainedConfig)
    }
    limits = dict.fromkeys(DEPTHS, layers)
    if divide:
        limits |= {name: 4 for name in values if re.search(r"(depth|layers|blocks|experts)$", name)} | limits
    if narrow or divide:
        limits |= {name: VOCABULARY for name in values if "vocab_size" in name}
        limits |= {name: size for names, size in SIZES.items() if size <= 2 for name in names.split()}
    if narrow:
        limits |= {name: size for names, size in SIZES.items() for name in names.split()}
        # Grouped queries stay grouped.
        if values.get("num_key_value_heads") != values.get("num_attention_heads"):
            limits["num_key_value_heads"] = HEADS // 2
    depths = {values[name] for name in DEPTHS if type(values.get(name)) is int and values[name] > layers}
    for name, value in values.items():
        if type(value) is int and name in limits:
            changes[name] = min(value, limits[name])
        elif (narrow or divide) and type(value) is int and name.endswith(("token_id", "token_index")):
            changes[name] = value if value < VOCABULARY else VOCABULARY - 1 - value % 16
        elif isinstance(value, (list, tuple)) and len(value) in depths:
            # One layer of each sort, where there are several.
            sorts = list(dict.fromkeys(map(repr, value)))
            firsts = [next(item for item in value if repr(item) == sort) for sort in sorts]
            changes[name] = (firsts * layers)[:layers]
        elif name == "depths" and isinstance(value, (list, tuple)):
            changes[name] = [min(depth, layers) for depth in value]
        elif divide and name not in changes:
            changes[name] = divided(name, value)
    try:
        return type(config)(**values | changes)
    except Exception:
        vars(config).update(changes)
        return config


def side_of_image(config):
    size = getattr(getattr(config, "vision_config", None) or config, "image_size", None) or 64
    return (size, size) if isinstance(size, int) else tuple(size)[-2:]


def input_sets(model, batch, length):
    """Keyword arguments that the model may take, the likeliest first."""
    config, names = model.config, inspect.signature(model.forward).parameters
    text = {"input_ids": torch.randint(3, 30, (batch, length))} if "input_ids" in names else {}
    if text and "attention_mask" in names:
        text["attention_mask"] = torch.ones(batch, length, dtype=torch.long)
        text["attention_mask"][1:, -2:] = 0
    decoder = {}
    if "decoder_input_ids" in names:
        decoder["decoder_input_ids"] = torch.randint(3, 30, (batch, length - 2))
    media = []
    picture = (getattr(config, "num_channels", 3), *side_of_image(config))
    for name in {"pixel_values", "pixel_values_videos"} & set(names):
        frames = getattr(config, "num_frames", 2)
        media += [{name: torch.randn(batch, *picture)}, {name: torch.randn(batch, frames, *picture)}]
    if "input_values" in names:
        media += [{"input_values": torch.randn(batch, *one, 400 * length)} for one in ((), (1,))]
    if "input_features" in names:
        known = ("num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel", "feature_size")
        bins = next((getattr(config, name) for name in known if hasattr(config, name)), 80)
        frames = 2 * getattr(config, "max_source_positions", 8 * length)
        shapes = (bins, frames), (8 * length, bins)
        media += [{"input_features": torch.randn(batch, *shape)} for shape in shapes]
    if "past_values" in names and getattr(config, "context_length", None):
        shape = config.context_length, getattr(config, "num_input_channels", 1)
        media.append({"past_values": torch.randn(batch, *shape)})
    sets = [text | one | decoder for one in media] + [one | decoder for one in media] + [text | decoder]
    return [one for one in sets if one]


def enlivened(model):
    """The library's small weights fade an image to denormals, or to scores that only rounding orders."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model


def build(auto_class, model_type):
    """The smallest model that eager runs, and two calls of it."""
    problem = RuntimeError("no inputs are known for it")
    for way in WAYS:
        try:
            config = shrunk(AutoConfig.for_model(model_type), *way)
            with torch.device("meta"):
                size = sum(one.numel() for one in auto_class.from_config(config).parameters())
            if size > MOST_PARAMETERS:
                raise MemoryError("no small config was found")
            model = auto_class.from_config(config, dtype=torch.float32).eval()
            candidates = list(zip(input_sets(model, 1, 7), input_sets(model, 2, 10), strict=True))
        except Exception as error:
            problem = problem if isinstance(error, MemoryError) and way != WAYS[0] else error
            continue
        for calls in candidates:
            try:
                with torch.no_grad():
                    for call in calls:
                        model(**call)
            except Exception as error:
                problem = error
            else:
                # A new one, since a call fills a model's caches.
                return enlivened(auto_class.from_config(config, dtype=torch.float32)).eval(), list(calls)
    raise problem


def warm_up():
    """Imports and reads the library's common code once, and not in the process of each entry."""
    model, calls = build(transformers.AutoModelForCausalLM, "llama")
    rushlight.script(model, (), example_kwargs=calls[0])
