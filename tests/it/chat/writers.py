"""The same conversations, as several tools store them."""

import json
import shutil
from pathlib import Path

import conversations
import datasets
import duckdb
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from oracle import TEMPLATES, job


def as_text(rows, encode):
    return [{key: value and encode(value) for key, value in row.items()} for row in rows]


def write_typed(table):
    pq.write_table(table, "in/pyarrow.parquet")
    pl.from_arrow(table).write_parquet("in/polars.parquet")
    pl.from_arrow(table).write_ipc("in/views.arrow")
    duckdb.sql("COPY (FROM 'in/pyarrow.parquet') TO 'in/duckdb.parquet'")
    datasets.Dataset(table).to_parquet("in/datasets.parquet")
    return conversations.without_nulls(table.to_pylist())


def write_loose(rows):
    Path("in/twice.jsonl").write_text("".join(json.dumps(row) + "\n" for row in as_text(rows, json.dumps)))
    pd.DataFrame(as_text(rows, json.dumps)).to_parquet("in/pandas.parquet")
    items = pa.Table.from_pylist(as_text(rows, lambda items: [json.dumps(it) for it in items]))
    pq.write_table(items, "in/items.parquet")
    pq.write_table(items.cast(pa.schema({name: pa.list_(pa.json_()) for name in rows[0]})), "in/marked.parquet")
    return rows


def same_ids():
    tokenizer = oracle.save_model(TEMPLATES["qwen3_training"])
    typed, loose = pa.Table.from_pylist(conversations.rows(40, 3, True)), conversations.rows(40, 4, False)
    for write, source in [(write_typed, typed), (write_loose, loose)]:
        shutil.rmtree("in", ignore_errors=True)
        Path("in").mkdir()
        rows = write(source)
        places = {(path.name, number): row for path in Path("in").iterdir() for number, row in enumerate(rows)}
        wanted = oracle.with_a_label(oracle.expected(tokenizer, places))
        found, _ = oracle.run(oracle.chat(labels="labels"))
        faults = list(oracle.differences(tokenizer, found, wanted))
        assert not faults and len(wanted) > 100, faults[:3]


job.main(globals())
