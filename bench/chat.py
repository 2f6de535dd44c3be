#!/usr/bin/env python3
"""Time `chat` with labels, Parquet to Parquet, beside `datasets.map` with `apply_chat_template` on the same cores.

    chat.py ROCPIPE SPEECHES.parquet TOKENIZERS_DIR TEMPLATES_DIR [--device D] [--gigabytes N] [--work DIR]

TEMPLATES_DIR is `chat_templates` in the `trl` package. The peer needs `generation` tags, so it gets each template's
tagged twin. It runs on a smaller input, and rocpipe's ids and labels for that must equal its own, or the exit status
is 1. rocpipe's times are of whole processes. The peer's leave out starting Python and loading its libraries.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ.update(TOKENIZERS_PARALLELISM="false", TRANSFORMERS_VERBOSITY="error", HF_HUB_OFFLINE="1")

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from transformers import PreTrainedTokenizerFast

from measure import Result, measure, median
from prose import Prose, join

# Each model's tokenizer and template.
MODELS = {"SmolLM2": ("smollm2", "smollm2"), "Qwen 3": ("qwen", "qwen3"), "Llama 3.1": ("llama3", "llama3_1")}
SPECIAL_TOKENS = {"smollm2": {}, "qwen": {}, "llama3": {"bos_token": "<|begin_of_text|>"}}
CORES = len(os.sched_getaffinity(0))
ROWS_A_FILE = 15_000
DISTINCT_FILES = 16


def conversations(prose: Prose, count: int, seed: int) -> pa.Table:
    """One to four exchanges each. A question has two sentences on average, and a reply seven: 4 KB in all."""
    random = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(2 * random.integers(1, 5, count))])
    is_reply = np.arange(offsets[-1]) % 2
    ends = np.cumsum(1 + random.poisson(np.where(is_reply, 6, 1)))
    picks = random.integers(len(prose.sentences), size=ends[-1])
    picks[ends - 1] += 2 * len(prose.sentences)
    fields = [pa.array(["user", "assistant"]).take(is_reply), join(prose.endings, picks, ends)]
    return pa.table(
        {"messages": pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, ["role", "content"]))}
    )


def write_files(prose: Prose, folder: Path, files: int, rows: int, suffix: str = "parquet") -> int:
    """Returns the bytes of the messages' text. Files beyond the first few are copies of those."""
    folder.mkdir()

    def write(index: int) -> int:
        table, path = conversations(prose, rows, index), folder / f"{index:04}.{suffix}"
        if suffix == "jsonl":
            path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist()))
        else:
            pq.write_table(table, path, row_group_size=1000)
        return int(pc.sum(pc.binary_length(pc.struct_field(pc.list_flatten(table["messages"]), "content"))).as_py())

    with ThreadPoolExecutor() as pool:
        sizes = list(pool.map(write, range(min(files, DISTINCT_FILES))))
    for index in range(len(sizes), files):
        shutil.copyfile(folder / f"{index % DISTINCT_FILES:04}.{suffix}", folder / f"{index:04}.{suffix}")
    return sum(sizes[index % DISTINCT_FILES] for index in range(files))


def run_peer(work: Path, template: str) -> tuple[float, float]:
    """Writes peer.parquet. Returns the seconds of `map` alone, and those with reading and writing."""
    tokenizer = PreTrainedTokenizerFast.from_pretrained(work / "model")

    def encode(batch: dict[str, Any]) -> dict[str, Any]:
        encoded = tokenizer.apply_chat_template(
            batch["messages"], chat_template=template, return_assistant_tokens_mask=True
        )
        ids = [np.array(row, np.int32) for row in encoded["input_ids"]]
        return {
            "input_ids": ids,
            "labels": [np.where(mask, row, -100) for row, mask in zip(ids, encoded["assistant_masks"], strict=True)],
        }

    with tempfile.TemporaryDirectory(dir=work) as cache:
        began = time.perf_counter()
        dataset = datasets.Dataset.from_parquet(
            sorted(map(str, (work / "small").iterdir())), cache_dir=cache, num_proc=CORES
        )
        loaded = time.perf_counter()
        dataset = dataset.map(encode, batched=True, num_proc=CORES, remove_columns=["messages"])
        mapped = time.perf_counter()
        dataset.to_parquet(work / "peer.parquet")
        return mapped - loaded, time.perf_counter() - began


def run_rocpipe(
    args: argparse.Namespace, work: Path, source: str, template: Path, device: str, output: str = ""
) -> Result:
    keys = f'input = "messages"\noutput = "input_ids"\nlabels = "labels"\ntokenizer = "model"\ntemplate = "{template}"'
    pipeline = f'[input]\npath = "{source}"\n[[stage]]\nop = "chat"\n{keys}\n[output]\npath = "out"\n{output}'
    (work / "pipeline.toml").write_text(pipeline)
    shutil.rmtree(work / "out", ignore_errors=True)
    return measure(args.rocpipe, "run", work / "pipeline.toml", "--json", "--device", device)


def equals_peer(work: Path) -> bool:
    ours, theirs = pq.read_table(work / "out/data"), pq.read_table(work / "peer.parquet")
    return all(ours[name].equals(theirs[name].cast(ours[name].type)) for name in ("input_ids", "labels"))


def main(args: argparse.Namespace, work: Path) -> bool:
    datasets.disable_progress_bars()
    prose, is_right = Prose.of(pq.read_table(args.speeches)["text"].to_pylist()), True
    files = max(1, round(args.gigabytes * 1e9 / 4000 / ROWS_A_FILE))
    sizes = {
        "small": write_files(prose, work / "small", CORES, args.peer_rows),
        "large": write_files(prose, work / "large", files, ROWS_A_FILE),
        "jsonl": write_files(prose, work / "jsonl", files, ROWS_A_FILE, "jsonl"),
    }
    print(f"{CORES} cores; {sizes['large'] / 1e9:.2f} GB of text, and {sizes['small'] / 1e6:.0f} MB for the peer")
    (work / "model").mkdir()
    for number, model in enumerate(args.models.split(",")):
        tokenizer, name = MODELS[model]
        shutil.copyfile(args.tokenizers / f"{tokenizer}.json", work / "model/tokenizer.json")
        (work / "model/tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS[tokenizer]))
        own, tagged = (args.templates.resolve() / f"{name}{suffix}.jinja" for suffix in ("", "_training"))
        mapping, whole = run_peer(work, tagged.read_text())
        peer_rate = sizes["small"] / mapping
        print(f"{model}: peer {sizes['small'] / whole / 1e6:.1f} MB/s, its `map` alone {peer_rate / 1e6:.1f} MB/s")
        run_rocpipe(args, work, "small", tagged, args.device)
        same = run_rocpipe(args, work, "small", tagged, args.device)
        is_equal = equals_peer(work)
        is_right &= is_equal
        print(f"  the same input: {same['wall_s']:.2f} s, {whole / same['wall_s']:.1f} times; equal: {is_equal}")
        jobs = {"its own template": ("large", own, args.device, "")}
        if number == 0:
            jobs |= {"tagged": ("large", tagged, args.device, ""), "JSON Lines": ("jsonl", own, args.device, "")}
            jobs |= {"packed": ("large", own, args.device, "pack = { length = 4096 }")}
        jobs |= {} if args.device == "cpu" else {"on the CPU": ("large", own, "cpu", "")}
        for job, settings in jobs.items():
            result = median([run_rocpipe(args, work, *settings) for _ in range(args.runs)])
            rate, seconds = (
                sizes[settings[0]] / result["wall_s"],
                result["time"] | {"chat": result["stages"][0]["seconds"]},
            )
            steps = ", ".join(f"{step} {spent:.1f}" for step, spent in seconds.items() if spent >= 0.05)
            figures = f"{rate / 1e6:.0f} MB/s on {result['device']}, {rate / peer_rate:.0f} times `map` alone"
            print(f"  {job}: {figures}; {result['all_s']} s; {steps}", flush=True)
    return is_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for positional in ("rocpipe", "speeches", "tokenizers", "templates"):
        parser.add_argument(positional, type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--peer-rows", type=int, default=8000, help="for each core")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--work", default="/dev/shm")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        sys.exit(not main(arguments, Path(folder)))
