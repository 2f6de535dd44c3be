"""Runs the manual's fine-tuning script on the recipe's output, with a tiny model, and checks its labels."""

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
import transformers
import trl

ROOT = Path(sys.argv[1])
(SCRIPT,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/chat.md").read_text(), re.DOTALL)
# These only fit the run to a test, and do not touch the data.
SMALL = {"max_steps": 20, "per_device_train_batch_size": 2, "learning_rate": 0.02, "logging_steps": 5}
trl.SFTConfig = functools.partial(trl.SFTConfig, use_cpu=True, bf16=False, save_strategy="no", **SMALL)

tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(ROOT / "sample-data/chat-model")
tokenizer.save_pretrained("model")
torch.manual_seed(1)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained("model")

names = {}
exec(re.sub(r'model="[^"]*"', 'model="model"', SCRIPT).replace("trainer.train()", ""), names)
trainer = names["trainer"]

written, given = [], []
for row in pq.read_table("out/data").to_pylist():
    written += torch.tensor([row["input_ids"], row["labels"]]).split(row["seq_lengths"], dim=1)
for batch in trainer.get_train_dataloader():
    starts = (batch["position_ids"][0] == 0).nonzero().flatten()
    given += torch.cat([batch["input_ids"], batch["labels"]]).tensor_split(starts[1:], dim=1)
assert len(written) == 196 and sorted(it.tolist() for it in given) == sorted(it.tolist() for it in written)

trainer.train()
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
assert losses[-1] < losses[0] - 0.5, losses
