"""Writes the same text, and the same vectors, as several libraries do. Usage: writers.py CORPUS_FILE"""

import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


def write_with_pyarrow(table, folder):
    Path(folder).mkdir()
    pq.write_table(table, f"{folder}/default.parquet")
    pq.write_table(table, f"{folder}/plain.parquet", use_dictionary=False, compression="none", row_group_size=70)
    pq.write_table(table, f"{folder}/v2.parquet", data_page_version="2.0", write_page_checksum=True)
    pq.write_table(table, f"{folder}/small.parquet", write_batch_size=16, dictionary_pagesize_limit=50_000)


def write_with_all(table, folder):
    write_with_pyarrow(table, folder)
    pl.from_arrow(table).write_parquet(f"{folder}/polars.parquet", compression="snappy")
    duckdb.from_arrow(table).write_parquet(f"{folder}/duckdb.parquet")


def vectors(dtype):
    """A thousand rows of 768 values, of which every tenth is null."""
    values = np.random.default_rng(1).random((1000, 768)).astype(dtype)
    return pa.table({"vector": [None if row % 10 == 3 else values[row] for row in range(1000)]})


texts = next(pq.ParquetFile(sys.argv[1]).iter_batches(100, columns=["text"]))["text"].to_pylist()
write_with_all(pa.table({"text": [*texts, None, "", texts[0]]}), "text")
write_with_all(vectors(np.float32), "f32")
write_with_pyarrow(vectors(np.float16), "f16")

# Nothing but the checksum tells that this page was changed.
changed = Path("checksum/changed.parquet")
changed.parent.mkdir()
pq.write_table(pa.table({"text": ["the original"]}), changed, write_page_checksum=True, write_statistics=False)
changed.write_bytes(changed.read_bytes().replace(b"original", b"imposter"))
