"""Gives our lists to Megatron's own reader of its flags, and builds its datasets from them."""

# ruff: noqa: E402

import ast
import json
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

# The package imports these GPU kernels, which need Triton. Its datasets do not use them.
sys.modules["megatron.core.transformer.moe.ops.paged_stash"] = Mock()

from megatron.core.datasets.blended_dataset import BlendedDataset
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.utils import get_blend_from_list

LENGTH = 32
FLAGS = ["data_path", "data_args_path", "per_split_data_args_path"]
MANUAL = Path(sys.argv[1]).read_text()


def flag_reader():
    """Importing `megatron.training` needs a GPU's libraries, so this takes the one function from its source."""
    source = distribution("megatron-core").locate_file("megatron/training/utils/common_utils.py").read_text()
    function = next(it for it in ast.parse(source).body if getattr(it, "name", "") == "get_blend_and_blend_per_split")
    names = {"json": json, "get_blend_from_list": get_blend_from_list, "maybe_msc": SimpleNamespace(open=open)}
    exec(ast.unparse(function), names)
    return names[function.name]


def train_set(folder, flag, samples, split=None):
    """The shell expands the value that the manual gives `flag`."""
    option = "--" + flag.replace("_", "-")
    value = MANUAL.split(f"| `{option} ")[1].split("`")[0].replace("out/", f"'{folder}'/")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {value}"], text=True).splitlines()
    args = dict.fromkeys([*FLAGS, "train_data_path", "valid_data_path", "test_data_path"])
    blend, per_split = flag_reader()(SimpleNamespace(**args | {flag: words if flag == "data_path" else words[0]}))
    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=LENGTH,
        blend=blend,
        blend_per_split=per_split,
        split=split,
        path_to_cache="cache",
        tokenizer=SimpleNamespace(vocab_size=300, eod=2, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    return BlendedMegatronDatasetBuilder(GPTDataset, [samples, 4, 4], lambda: True, config).build()[0]


def assert_gives(dataset, files, samples):
    assert len(dataset.datasets) == files and samples <= len(dataset) <= samples + files, len(dataset)
    assert all(len(dataset[index]["tokens"]) == LENGTH for index in range(len(dataset)))


def assert_refused(build):
    try:
        build()
    except AssertionError:
        return
    raise AssertionError("Megatron now takes this, so the manual and the warnings are out of date")


per_file = Path("out/data/docs.bin").stat().st_size // 2 // LENGTH
three_epochs = 6 * per_file
assert_gives(train_set("out", "data_path", 100, "90,10,0"), 2, 100)
# Without weights there is one epoch at most.
assert len(train_set("out", "data_path", three_epochs, "90,10,0")) < 2 * per_file
assert_gives(train_set("out", "data_args_path", three_epochs, "90,10,0"), 2, three_epochs)

dataset = train_set("with tiny", "per_split_data_args_path", three_epochs)
assert_gives(dataset, 3, three_epochs)
tokens = [Path(f"with tiny/data/{name}.bin").stat().st_size for name in ["docs", "tiny", "two words"]]
assert all(abs(weight - count / sum(tokens)) < 1e-9 for weight, count in zip(dataset.weights, tokens, strict=True))

assert_refused(lambda: train_set("tiny", "data_path", 100, "90,10,0"))
blend_of = lambda count: BlendedDataset(dataset.datasets[:1] * count, [1.0] * count, 1, dataset.config)  # noqa: E731
assert len(blend_of(32_766)) == 1
assert_refused(lambda: blend_of(32_767))
