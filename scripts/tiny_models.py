"""Ways to build a small model of any type in transformers or timm, and inputs for it. Nothing here names a model.

All numbers come from NumPy, so they are the same under every engine.
"""

import importlib
import inspect
import itertools
import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import timm
import transformers

torch: Any = importlib.import_module("torch")  # PyTorch or the drop-in, so it has no one type.

NOISE = np.random.default_rng(0).uniform(-1.7, 1.7, 1_000_003).astype(np.float32)


def table(*rows: tuple[int, str]) -> dict[str, int]:
    return {setting: value for value, settings in rows for setting in settings.split()}


# The value that a setting takes, in any configuration that has it.
SMALL = table(
    (32, "hidden_size d_model n_embd dim embed_dim embedding_size emb_dim word_embed_proj_dim pooler_hidden_size"),
    (32, "projection_dim mlp_dim hidden_size_per_layer_input"),
    (48, "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim d_inner ffn_hidden_size"),
    (16, "moe_intermediate_size shared_expert_intermediate_size kv_lora_rank q_lora_rank"),
    (2, "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers"),
    (4, "num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads"),
    (4, "num_key_value_heads num_experts num_local_experts n_routed_experts rotary_dim sliding_window"),
    (8, "head_dim d_kv d_head qk_rope_head_dim qk_nope_head_dim v_head_dim"),
    (2, "num_experts_per_tok bos_token_id eos_token_id decoder_start_token_id"),
    (1, "n_group topk_group first_k_dense_replace pad_token_id"),
    (96, "vocab_size decoder_vocab_size"),
    (64, "image_size"),
)
SMALLER = SMALL | table(
    (32, "out_hidden_size output_dim text_embed_dim vision_embed_dim encoder_hidden_size mamba_d_ssm lru_width"),
    (48, "intermediate_size_mlp dense_intermediate_size shared_intermediate_size expert_ffn_hidden_size d_ffn"),
    (48, "dim_feedforward encoder_intermediate_size decoder_intermediate_size speech_encoder_intermediate_size"),
    (48, "t2u_encoder_ffn_dim t2u_decoder_ffn_dim block_ff_dim"),
    (2, "depth num_encoder_layers speech_encoder_layers t2u_encoder_layers t2u_decoder_layers moe_topk moe_k"),
    (4, "linear_num_key_heads linear_num_value_heads moe_num_experts zero_expert_num index_n_heads"),
    (8, "linear_key_head_dim linear_value_head_dim global_head_dim mamba_d_state state_size ssm_state_size"),
    (8, "chunk_size mamba_chunk_size"),
    (96, "vocab_size_per_layer_input entity_vocab_size src_vocab_size tgt_vocab_size text_vocab_size"),
)
# Some configurations tie their widths or their number of layers to settings that are in neither table.
SIZES = {
    "small": SMALL,
    "smaller": SMALLER,
    "wide heads": {name: value for name, value in SMALLER.items() if "head_dim" not in name},
    **{f"{n} layers": SMALLER | {"num_hidden_layers": n} for n in (4, 8)},  # Enough for each kind in a hybrid.
    "deep": {name: value for name, value in SMALLER.items() if "layers" not in name and name != "depth"},
    "wide": {name: value for name, value in SMALLER.items() if value == 2 or value >= 48},
    "two wide heads": {name: {32: 256, 4: 2}.get(value, value) for name, value in SMALLER.items() if value != 8},
    "default": {},
}
SIZES |= {f"{size}, completed": SIZES[size] for size in ("smaller", "deep", "wide", "two wide heads")}
# What a "completed" configuration gets where its default is None.
UNSET = table(
    (4, "num_experts num_local_experts n_routed_experts prediction_length num_key_value_heads"),
    (2, "num_experts_per_tok top_k_experts"),
    (1, "n_shared_experts pad_token_id"),
    (16, "moe_intermediate_size"),
    (96, "vocab_size"),
    (8, "head_dim"),
)
TIMM_SIZES: dict[str, dict[str, Any]] = {
    "shallow, small images": {"depth": 2, "img_size": 64},
    "shallow": {"depth": 2},
    "short stages": {"depths": (2, 2, 2, 1)},
    "default": {},
}
TIMM_SIZE_WORDS = "test zepto atto femto pico nano xxs xxt tiny _ti xs 050 small _t _s b0 s0 n0 lite mini 18 26 base"
HEADS = "Seq2SeqLM SpeechSeq2Seq MaskedLM CausalLM CTC AudioClassification ImageClassification ImageTextToText"


class Recipe(NamedTuple):
    """How to build one model. `loader` is the name of a class in transformers, or of a model in timm."""

    loader: str
    size: str


def noise(name: str, *shape: int) -> Any:
    """A NumPy array of variance near 1, which depends only on the arguments."""
    start, count = zlib.crc32(name.encode()) % NOISE.size, math.prod(shape)
    values = NOISE[start : start + count].copy()
    if values.size < count:
        values = np.concatenate([values, np.resize(NOISE, count - values.size)])
    return values.reshape(shape)


def floats(name: str, *shape: int) -> Any:
    return torch.from_numpy(noise(name, *shape)).to(torch.get_default_dtype())


def tokens(name: str, *shape: int) -> Any:
    return torch.from_numpy((50 + 26 * noise(name, *shape)).astype(np.int64))


def names() -> list[str]:
    types = [f"transformers/{name}" for name in sorted(transformers.CONFIG_MAPPING.keys())]
    return types + [f"timm/{name}" for name in timm.list_modules()]


def recipes(name: str) -> Iterator[Recipe]:
    """What to try, the most usual first."""
    library, _, kind = name.partition("/")
    if library == "timm":
        models = smallest_first(timm.list_models(module=kind))[:2]
        yield from itertools.starmap(Recipe, itertools.product(models, TIMM_SIZES))
    else:
        config = transformers.AutoConfig.for_model(kind)
        distinct = {repr(settings_for(config, size)): size for size in reversed(SIZES)}.values()
        sizes = [size for size in SIZES if size in distinct]
        yield from itertools.starmap(Recipe, itertools.product(loaders(type(config)), sizes))


def smallest_first(models: list[str]) -> list[str]:
    """Judges by name, since building a thousand models to count their parameters takes minutes."""
    words = TIMM_SIZE_WORDS.split()
    return sorted(models, key=lambda model: next((i for i, word in enumerate(words) if word in model), len(words)))


def loaders(config_class: Any) -> list[str]:
    automatic = [*(f"AutoModelFor{head}" for head in HEADS.split()), "AutoModel"]
    found = [name for name in automatic if config_class in getattr(transformers, name)._model_mapping]
    if found:
        return list(dict.fromkeys([found[0], found[-1]]))
    members = importlib.import_module(config_class.__module__.rpartition(".")[0])
    classes = [name for name in members.__all__ if ("Model" in name or "For" in name) and "PreTrained" not in name]
    return [name for name in classes if getattr(getattr(members, name), "config_class", None) is config_class][:2]


def settings_for(config: Any, size: str) -> dict[str, Any]:
    present = vars(config)
    settings: dict[str, Any] = {name: value for name, value in SIZES[size].items() if type(present.get(name)) is int}
    if "depths" in present:  # A pyramid of stages, whose widths follow from one another.
        settings = {"depths": [min(2, depth) for depth in config.depths]}
    completed = size.endswith("completed")
    if completed:
        settings |= {name: value for name, value in UNSET.items() if present.get(name, 0) is None}
    for name in config.sub_configs:
        # A head is made to fit its backbone as that is.
        if (part := getattr(config, name, None)) is not None and not (completed and "backbone" in name):
            settings[name] = {"model_type": part.model_type, **settings_for(part, size)}
    return settings


def build(name: str, recipe: Recipe) -> Any:
    library, _, kind = name.partition("/")
    if library == "timm":
        return fill(timm.create_model(recipe.loader, num_classes=10, **TIMM_SIZES[recipe.size]), gain=1.4)
    config = transformers.AutoConfig.for_model(kind)
    config = transformers.AutoConfig.for_model(kind, **settings_for(config, recipe.size))
    loader = getattr(transformers, recipe.loader)
    model = loader.from_config(config) if recipe.loader.startswith("AutoModel") else loader(config)
    return fill(model, gain=1.4 if model.main_input_name == "pixel_values" else 1.0)


def fill(model: Any, gain: float) -> Any:
    """Sets the parameters, at scales that keep activations near 1."""
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point():
            values = noise(name, *parameter.shape)
            if values.ndim > 1:
                values *= gain / math.sqrt(max(1, math.prod(values.shape[1:])))
            else:
                values *= 0.1
                values += name.endswith(("weight", "gamma", "scale"))
            parameter.detach().copy_(torch.from_numpy(values))
    return model.eval()


def setting(config: Any, names: str, default: Any) -> Any:
    """The first of these settings that the configuration or a part of it has."""
    parts = [getattr(config, part, None) for part in ("vision_config", "audio_config", "encoder_config")]
    found = (getattr(part, name, None) for part in (*parts, config) for name in names.split())
    value = next((value for value in found if isinstance(value, int | list | tuple) and value), default)
    return value if isinstance(value, int) else value[-1]


def input_shapes(config: Any) -> dict[str, list[tuple[int, ...]]]:
    """The shapes that each input has in one model or another."""
    side, patch = setting(config, "image_size", 64), setting(config, "patch_size", 16)
    colours, frames = setting(config, "num_channels in_channels", 3), setting(config, "num_frames", 2)
    bins = setting(config, "num_mel_bins feature_projection_input_dim input_feat_per_channel feature_size", 80)
    length = 2 * setting(config, "max_source_positions", 32)
    history = setting(config, "context_length", 64)
    image, video = (2, colours, side, side), (2, frames, colours, side, side)
    patches = [(32, colours * time * patch**2) for time in (setting(config, "temporal_patch_size", 1), 1)]
    return {
        "pixel_values": [image, video, (2, 1, *image[1:]), *patches, (2, 16, colours * patch**2)],
        "pixel_values_videos": [video],
        "input_values": [(2, 4000), (2, 1, 4000), (2, setting(config, "max_length", 64), bins)],
        "input_features": [(2, 64, bins), (2, bins, length), (2, 1, 64, bins)],
        "past_values": [(2, history, setting(config, "num_input_channels", 1)), (2, history)],
        "hidden_states": [*patches, (2, 12, setting(config, "hidden_size", 32))],
        "inputs_embeds": [(2, 12, setting(config, "hidden_size", 32))],
    }


def shapes_to_try(model: Any, function: Any) -> Iterator[dict[str, tuple[int, ...]]]:
    """Inputs that `function` may accept, by name and shape: all kinds together, then fewer."""
    if not isinstance(model, transformers.PreTrainedModel):
        colours, *native = model.pretrained_cfg["input_size"]
        yield from ({"x": (2, colours, *size)} for size in ((64, 64), native))
        return
    accepted = inspect.signature(function).parameters
    offered: dict[str, list[tuple[int, ...]]] = {"input_ids": [(2, 12)], **input_shapes(model.config)}
    kinds = [name for name in offered if name in accepted and name != "inputs_embeds"]
    groups = [kinds, kinds[:2], *([kind] for kind in offered if kind in accepted)]
    for group in dict.fromkeys(tuple(group) for group in groups if group):
        for shapes in itertools.islice(itertools.product(*(offered[kind] for kind in group)), 6):
            yield dict(zip(group, shapes, strict=True))


def inputs(model: Any, function: Any, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """The inputs of these shapes, and those that go with them."""
    made = {name: (tokens if name == "input_ids" else floats)(name, *shape) for name, shape in shapes.items()}
    accepted = inspect.signature(function).parameters
    extra = {"grid_thw": [[1, 4, 4]] * 2, "image_grid_thw": [[1, 4, 4]] * 2, "spatial_shapes": [[4, 4]] * 2}
    if "pixel_values" in shapes or "hidden_states" in shapes:
        made |= {name: torch.tensor(value) for name, value in extra.items() if name in accepted}
    if "input_ids" in shapes and "attention_mask" in accepted:
        made["attention_mask"] = torch.tensor([[1] * 12, [1] * 9 + [0] * 3])
    mask = accepted.get("input_features_mask")
    if mask and mask.default is mask.empty:
        made[mask.name] = torch.ones(2, 64, dtype=torch.int64)
    if "decoder_input_ids" in accepted and model.config.is_encoder_decoder:
        made["decoder_input_ids"] = tokens("decoder_input_ids", 2, 5)
    return made
