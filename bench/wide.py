#!/usr/bin/env python3
"""Time and peak memory on inputs that are wide, sparse or in one huge line.

    wide.py ROCPIPE [--only NAME,...]

Each input is copied to Parquet, with no stages.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from measure import measure


def parquet_columns(columns: int, rows: int, folder: Path) -> None:
    values = pa.array(np.arange(rows))
    pq.write_table(pa.table({f"c{index}": values for index in range(columns)}), folder / "a.parquet")


def write_lines(rows: Iterable[object], folder: Path) -> None:
    with (folder / "a.jsonl").open("w") as file:
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def json_keys(keys: int, folder: Path) -> None:
    write_lines(({f"c{index}": row for index in range(keys)} for row in range(10_000)), folder)


def sparse(keys: int, folder: Path) -> None:
    write_lines(({"counts": {f"w{row % keys}": 1}} for row in range(150_000)), folder)


def sparse_lists(keys: int, folder: Path) -> None:
    write_lines(({"counts": [{f"w{(row + item) % keys}": 1} for item in range(100)]} for row in range(6000)), folder)


def one_line(item: str, count: int, folder: Path) -> None:
    (folder / "a.jsonl").write_text('{"x":[' + f"{item}," * (count - 1) + item + "]}\n")


# Each input's writer and `--memory`.
INPUTS: dict[str, tuple[Callable[[Path], None], str]] = {
    "500 Parquet columns": (partial(parquet_columns, 500, 2000), "256MiB"),
    "5000 Parquet columns": (partial(parquet_columns, 5000, 2000), "256MiB"),
    "500 longer columns": (partial(parquet_columns, 500, 10_000), "3GiB"),
    "5000 longer columns": (partial(parquet_columns, 5000, 10_000), "3GiB"),
    "100 JSON keys": (partial(json_keys, 100), "256MiB"),
    "1000 JSON keys": (partial(json_keys, 1000), "256MiB"),
    "1000 sparse keys": (partial(sparse, 1000), "256MiB"),
    "250 sparse keys": (partial(sparse, 250), "256MiB"),
    "lists of 1000 sparse keys": (partial(sparse_lists, 1000), "256MiB"),
    "lists of 250 sparse keys": (partial(sparse_lists, 250), "256MiB"),
    "240 MiB of small objects": (partial(one_line, '{"a":1}', 30 << 20), "3GiB"),
    "180 MiB of empty lists": (partial(one_line, "[]", 60 << 20), "3GiB"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rocpipe", type=Path)
    parser.add_argument("--only", help="the names of some inputs")
    args = parser.parse_args()
    for name in args.only.split(",") if args.only else INPUTS:
        write, memory = INPUTS[name]
        with tempfile.TemporaryDirectory() as work:
            (Path(work) / "in").mkdir()
            write(Path(work) / "in")
            pipeline = Path(work) / "pipeline.toml"
            pipeline.write_text("[input]\npath = 'in'\n[output]\npath = 'out'\n")
            result = measure(args.rocpipe, "run", pipeline, "--json", "--device", "cpu", "--memory", memory)
        print(f"| {name} | {memory} | {result['cpu_s']:.2f} CPU-s | {result['peak_bytes'] >> 20} MiB |", flush=True)


if __name__ == "__main__":
    main()
