"""What a model of `sentence-transformers` does after its transformer: pooling, dense layers and normalization."""

from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file

from ._files import ModelFiles

# Older configurations have a flag for each mode. The vectors of several modes are joined in this order.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


@dataclass(frozen=True)
class TextSettings:
    """What a model's own files say about its input."""

    max_tokens: int | None = None
    prefix: str = ""
    lowercases: bool = False
    pools_prefix: bool = True


class SentenceLayers(torch.nn.Module):
    """A model that lists no modules gets the mean of its tokens."""

    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        modules = [(it["type"].rpartition(".")[2], it["path"]) for it in files.json("modules.json")]
        self.modes, self.layers, self.text_settings = ["mean"], torch.nn.Sequential(), TextSettings()
        if not modules:
            return
        kinds = [kind for kind, _ in modules]
        if modules[0] != ("Transformer", "") or kinds[1:2] != ["Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}:
            supported = "a Transformer in the model's top folder, Pooling, and then Dense or Normalize"
            raise ValueError(f"{files.model} has the modules {', '.join(kinds)}; Embedder runs {supported}")
        pooling = files.json(f"{modules[1][1]}/config.json")
        modes = pooling.get("pooling_mode") or [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
        self.modes = [modes] if isinstance(modes, str) else modes
        if not self.modes or set(self.modes) - set(POOLING_FLAGS):
            raise ValueError(f"{files.model} has the pooling {self.modes}; Embedder has {', '.join(POOLING_FLAGS)}")
        self.layers.extend(_dense(files, path) if kind == "Dense" else Normalize() for kind, path in modules[2:])

        transformer, prompts = files.json("sentence_bert_config.json"), files.json("config_sentence_transformers.json")
        self.text_settings = TextSettings(
            max_tokens=transformer.get("max_seq_length"),
            prefix=prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), ""),
            lowercases=transformer.get("do_lower_case", False),
            pools_prefix=pooling.get("include_prompt", True),
        )

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([_pool(mode, tokens, mask).float() for mode in self.modes], dim=1))


class Normalize(torch.nn.Module):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(vectors, dim=1)


def _pool(mode: str, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Rows are padded at their end."""
    lengths, is_padding = mask.sum(dim=1, keepdim=True), ~mask[:, :, None]
    match mode:
        case "cls":
            return tokens[:, 0]
        case "lasttoken":
            return tokens[torch.arange(len(tokens), device=tokens.device), lengths[:, 0] - 1]
        case "max":
            return tokens.masked_fill(is_padding, -torch.inf).amax(dim=1)
        case "weightedmean":
            weights = (mask.cumsum(dim=1) * mask).float()[:, :, None]
            return (tokens * weights).sum(dim=1) / weights.sum(dim=1)
    total = tokens.masked_fill_(is_padding, 0).sum(dim=1, dtype=torch.float32)
    return total / (lengths if mode == "mean" else lengths.sqrt())


def _dense(files: ModelFiles, folder: str) -> torch.nn.Module:
    config: dict[str, Any] = files.json(f"{folder}/config.json")
    weights, activation = files.path(f"{folder}/model.safetensors"), config.get("activation_function", "torch.nn.Tanh")
    if weights is None or not activation.startswith("torch.nn.") or config.get("use_residual"):
        raise ValueError(f"{files.model}: Embedder needs {folder} to be a plain linear layer in model.safetensors")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], bias=config.get("bias", True))
    linear.load_state_dict({name.removeprefix("linear."): value for name, value in load_file(weights).items()})
    return torch.nn.Sequential(linear, getattr(torch.nn, activation.rpartition(".")[2])())
