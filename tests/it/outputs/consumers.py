"""Checks that each reader finds the columns of a JSON file in an output folder: consumers.py OUT EXPECTED.json"""

import json
import os
import sys
from pathlib import Path

os.environ.update(HF_HOME=str(Path("hf").resolve()), HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")

import datasets
import duckdb
import polars
import pyarrow.parquet


def with_duckdb(data):
    result = duckdb.execute("select * from read_parquet(?)", [f"{data}/*.parquet"])
    return {
        column[0]: list(values)
        for column, values in zip(result.description, zip(*result.fetchall(), strict=True), strict=True)
    }


def with_datasets(data, streaming):
    rows = list(datasets.load_dataset("parquet", data_dir=data, split="train", streaming=streaming))
    return {name: [row[name] for row in rows] for name in rows[0]}


READERS = {
    "pyarrow": lambda data: pyarrow.parquet.read_table(data).to_pydict(),
    "Polars": lambda data: polars.read_parquet(data).to_dict(as_series=False),
    "DuckDB": with_duckdb,
    "datasets": lambda data: with_datasets(data, streaming=False),
    "datasets, streaming": lambda data: with_datasets(data, streaming=True),
}

expected = json.loads(Path(sys.argv[2]).read_text())
for reader, read in READERS.items():
    found = read(f"{sys.argv[1]}/data")
    for name, rows in expected.items():
        assert len(found[name]) == len(rows), f"{reader}: {len(found[name])} rows of {name}, not {len(rows)}"
        wrong = [row for row, value in enumerate(rows) if found[name][row] != value]
        assert not wrong, f"{reader}: {name} differs in {len(wrong)} rows, first in row {wrong[0]}"
