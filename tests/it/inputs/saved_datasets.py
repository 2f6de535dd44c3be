"""A folder that `datasets` has written, and has then worked in, gives the rows that `datasets` loads from it."""

import json
import subprocess
from pathlib import Path

import datasets
import pyarrow.parquet as pq
from oracle import command

datasets.config.HF_HUB_OFFLINE = True


def numbered(start, stop):
    return datasets.Dataset.from_dict({"id": range(start, stop), "text": [f"Row {row}." for row in range(start, stop)]})


def work_on(dataset):
    """Each of these leaves a file beside the dataset's own."""
    dataset.map(lambda row: {"text": row["text"].upper()})
    dataset.filter(lambda row: row["id"] % 2 == 0)
    dataset.shuffle(seed=1).select(range(3)).flatten_indices()


def check(path, expected):
    assert list(Path(path).rglob("cache-*.arrow")), f"nothing in {path} could be misread"
    subprocess.run(command(path, []), check=True, capture_output=True)
    names = [file["name"] for file in json.loads(Path("out/_rocpipe/manifest.json").read_text())["files"]]
    rows = [row for name in names for row in pq.read_table(f"out/data/{name}").to_pylist()]
    assert rows == [row for dataset in expected for row in dataset], path


# The second save leaves the first one's shards behind.
numbered(100, 130).save_to_disk("all/one", num_shards=3)
numbered(0, 40).shuffle(seed=2).filter(lambda row: row["id"] != 7).select(range(30)).save_to_disk(
    "all/one", num_shards=2
)
one = datasets.load_from_disk("all/one")
work_on(one)
check("all/one", [one])

datasets.DatasetDict(old=numbered(200, 210)).save_to_disk("all/dict")
datasets.DatasetDict(train=numbered(40, 60), test=numbered(60, 70)).save_to_disk("all/dict")
splits = datasets.load_from_disk("all/dict")
for split in splits.values():
    work_on(split)
check("all/dict", [splits["test"], splits["train"]])
check("all/dict/train", [splits["train"]])
check("all", [splits["test"], splits["train"], one])

files = {"train": [f"train-{part}.jsonl" for part in range(3)], "test": ["test.jsonl"]}
for part, name in enumerate(files["train"] + files["test"]):
    numbered(10 * part, 10 * part + 10).to_json(name)
for cache, shard_size in [("whole", "500MB"), ("sharded", 100)]:
    builder = datasets.load_dataset_builder("json", data_files=files, cache_dir=cache)
    builder.download_and_prepare(max_shard_size=shard_size)
    loaded = builder.as_dataset()
    assert len(loaded["train"].cache_files) == (1 if cache == "whole" else 3)
    work_on(loaded["train"])
    check(cache, [loaded["test"], loaded["train"]])
