#!/usr/bin/env python3
"""Move the benchmark corpus to a machine with no network, in under 30 MB.

    travel.py pack CORPUS_DIR FILE.xz             half the corpus (133 MB of text), sorted to pack well
    travel.py unpack FILE.xz OUT_DIR [COPIES]     COPIES (default 1) Snappy Parquet files, each a new shuffle

Repeated text flatters every tokenizer that caches pieces: quote a one-copy figure beside it.
"""

import lzma
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FIELD, RECORD = "\x1f", "\x1e"


def pack(corpus: str, packed: str) -> None:
    parts = sorted(Path(corpus).glob("*.parquet"))[:2]
    rows = pq.read_table(parts).sort_by("source").to_pylist()
    records = (FIELD.join((r["id"], r["source"], r["text"])) + RECORD for r in rows if RECORD not in r["text"])
    Path(packed).write_bytes(lzma.compress("".join(records).encode()))


def load(packed: Path) -> pa.Table:
    records = lzma.decompress(packed.read_bytes()).decode().split(RECORD)[:-1]
    ids, sources, texts = zip(*(r.split(FIELD, 2) for r in records), strict=True)
    return pa.table({"id": ids, "text": texts, "source": sources})


def order(rows: int, copy: int) -> np.ndarray:
    return np.random.default_rng(copy).permutation(rows)


def write_copies(table: pa.Table, out: Path, copies: int, codec: str = "snappy", dictionary: bool = False) -> None:
    """With `dictionary`, pyarrow's default, each row group's text is one dictionary page."""
    out.mkdir(parents=True, exist_ok=True)

    def write(copy: int) -> None:
        shuffled = table.take(order(len(table), copy))
        path = out / f"part-{copy:04}.parquet"
        pq.write_table(shuffled, path, compression=codec, row_group_size=1000, use_dictionary=dictionary or ["source"])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(copies)))


def unpack(packed: str, out: str, copies: str = "1") -> None:
    write_copies(load(Path(packed)), Path(out), int(copies))


if __name__ == "__main__":
    (pack if sys.argv[1] == "pack" else unpack)(*sys.argv[2:])
