"""Runs the manual's TRL script on packed output, with a tiny model, and checks what reaches that model."""

import functools
import os
import re
import sys
from pathlib import Path

os.environ.update(HF_HOME="hf", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")

# This comes first, or pyarrow loads the system's C++ library, which is too old for conda-forge's PyTorch.
import torch

# isort: split
import pyarrow.parquet as pq
import tokenizers
import transformers
import trl

SECTION = Path(sys.argv[1]).read_text().split("\n## TRL\n")[1].split("\n## ")[0]
(SCRIPT,) = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
# These only fit the run to a test, and do not touch the data.
trl.SFTConfig = functools.partial(
    trl.SFTConfig, use_cpu=True, bf16=False, max_steps=1, per_device_train_batch_size=2, save_strategy="no"
)


def save_model():
    words = tokenizers.models.WordLevel({str(id): id for id in range(300)}, unk_token="0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), eos_token="2")
    tokenizer.save_pretrained("model")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(1)
    config = transformers.LlamaConfig(vocab_size=300, initializer_range=0.5, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("model")


def trainer_of(folder, script=SCRIPT):
    names = {}
    exec(script.replace("out/data", f"{folder}/data").replace("trainer.train()", ""), names)
    return names["trainer"]


def documents_in(folder):
    rows = pq.read_table(f"{folder}/data").to_pylist()
    return sorted(part.tolist() for row in rows for part in torch.tensor(row["input_ids"]).split(row["seq_lengths"]))


def documents_given(trainer):
    """The runs of tokens between two positions 0. All of a run's tokens but the first must be labels."""
    documents = []
    for batch in trainer.get_train_dataloader():
        (ids,), (positions,), (labels,) = batch["input_ids"], batch["position_ids"], batch["labels"]
        assert torch.equal(labels, ids.masked_fill(positions == 0, -100))
        documents += [part.tolist() for part in ids.tensor_split((positions == 0).nonzero().flatten()[1:])]
    return sorted(documents)


def assert_documents_are_apart(trainer):
    row = next(row for row in trainer.train_dataset if len(row["seq_lengths"]) > 1)
    batch, last = trainer.data_collator([row]), row["seq_lengths"][-1]
    with torch.no_grad():
        model = trainer.model.eval().model
        packed = model(batch["input_ids"], position_ids=batch["position_ids"], use_cache=False).last_hidden_state
        alone = model(batch["input_ids"][:, -last:]).last_hidden_state
    torch.testing.assert_close(packed[:, -last:], alone, atol=1e-4, rtol=1e-4)


def assert_fails(folder, script):
    try:
        documents_given(trainer_of(folder, script))
    except (IndexError, RuntimeError, ValueError) as error:
        print(folder, repr(error))
    else:
        raise AssertionError(f"TRL now takes {folder} with these settings, so the manual is out of date:\n{script}")


save_model()
for folder in ["out", "concat", "dropped"]:
    assert documents_given(trainer_of(folder)) == documents_in(folder), folder
trainer = trainer_of("concat")
assert_documents_are_apart(trainer)
assert 0 < trainer.train().training_loss < 100

assert_fails("padded", SCRIPT)
assert_fails("out", SCRIPT.replace("max_length=None", "max_length=1024"))
