"""What reads the splits afterwards: `datasets`, Megatron's lists, and another pipeline."""

import json
import os
import shutil
from pathlib import Path

import job
import pyarrow as pa

os.environ.update(HF_HOME=str(Path("hf").resolve()), HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")

import datasets

SPLIT = {"split": {"validation": 0.1, "test": 0.1}}
HUB = {"data/train-00000-of-00002.parquet": 100, "data/test-00000-of-00001.parquet": 100}


def write_ids(files):
    shutil.rmtree("in", ignore_errors=True)
    for index, (name, rows) in enumerate(files.items()):
        ids = [[1000 * index + row] for row in range(rows)]
        job.write(f"in/{name}", {"input_ids": pa.array(ids, pa.list_(pa.int32()))})


def ids(rows):
    return sorted(row["input_ids"][0] for row in rows)


def by_split(splits):
    return {split: ids(row for rows in job.read(f"out/data/{split}").values() for row in rows) for split in splits}


def load(*args, **keys):
    shutil.rmtree("hf/datasets", ignore_errors=True)
    return {str(split): ids(rows) for split, rows in datasets.load_dataset(*args, **keys).items()}


def with_datasets():
    """A run warns exactly if `datasets` gets the splits wrong, and its advice gets them right."""
    warnings = []
    for files, output in [
        (HUB, SPLIT),
        ({"a.parquet": 0, "b.parquet": 100, "c.parquet": 1}, SPLIT),
        ({"pretrain/latest/a.parquet": 100}, SPLIT),
        ({"train/a.parquet": 100}, SPLIT | {"shuffle": job.GLOBAL | {"files": 40}}),
        ({"train/a.parquet": 100}, SPLIT),
        ({"en/c4-dev2/a.parquet": 100, "b.parquet": 100}, SPLIT),
        ({"a.parquet": 100}, {"split": {"train_small": 0.1}}),
    ]:
        write_ids(files)
        warnings.append("`datasets.load_dataset`" in job.start({"path": "in"}, [], output).stderr)
        assert ("`datasets.load_dataset`" in job.rocpipe("check", "pipeline.toml").stderr) == warnings[-1]
        expected = by_split(["train", *output["split"]])
        assert (load("parquet", data_dir="out/data") != expected) == warnings[-1], files
        if warnings[-1]:
            assert load("parquet", data_files={split: f"out/data/{split}/**" for split in expected}) == expected
        else:
            assert load("out/data") == load("parquet", data_dir="out/data", streaming=True) == expected
    assert warnings == 4 * [False] + 3 * [True]


def with_megatron_lists_and_pipelines():
    write_ids(HUB | {"one.parquet": 1})
    for order in {}, {"shuffle": job.GLOBAL}:
        job.run({"path": "in"}, [], SPLIT | order | {"format": "megatron", "columns": ["input_ids"]})
        blend, pairs = json.loads(Path("out/_rocpipe/data-args.json").read_text()), job.read()
        for split, key in {"train": "train", "validation": "valid", "test": "test"}.items():
            names = [name for name, rows in pairs.items() if rows and name.startswith(f"{split}/")]
            prefixes = [str(Path("out/data", name).resolve()) for name in names]
            assert Path(f"out/_rocpipe/data-path-{split}.txt").read_text().split() == prefixes == blend[key][1::2]
            assert [int(weight) for weight in blend[key][::2]] == [4 * len(pairs[name]) for name in names]

        job.run({"path": "in"}, [], SPLIT | order)
        for path, split in {"out": "train", "out/data/*/**/*.parquet": "train", "out/data/test": "test"}.items():
            job.run({"path": path}, [], {"path": "next"})
            assert ids(row for rows in job.read("next/data").values() for row in rows) == by_split([split])[split]


job.main(globals())
