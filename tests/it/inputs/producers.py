"""One table, written by pyarrow, Polars, DuckDB and `datasets` in each of their ways, always gives the same values."""

import datetime
import decimal
import gzip
import json
import random
from pathlib import Path

import datasets
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from oracle import check

ROWS = 200
random.seed(1)
WORDS = ["sail", "the", "wörld", "星", "😀", '"quoted"', "back\\slash", "\n", "\t", "\u2028", "/", "42"]
TEXTS = [None if row % 17 == 3 else " ".join(random.choices(WORDS, k=row % 40)) for row in range(ROWS)]
VECTORS = [None if row % 13 == 5 else [random.randrange(-64, 64) / 8 for _ in range(6)] for row in range(ROWS)]
META = [{"url": f"page/{row % 7}", "tags": ["a", "b"][: row % 3], "score": row / 7} for row in range(ROWS)]
TABLE = pa.table({"id": range(ROWS), "text": TEXTS, "vector": pa.array(VECTORS, pa.list_(pa.float32())), "meta": META})


def check_table(path):
    texts = {"text": TEXTS, "meta.url": [meta["url"] for meta in META]}
    check(path, texts, {"vector": VECTORS}, TABLE.select(["id", "meta", "text"]))


def pyarrow_parquet():
    small_pages = {"data_page_size": 200, "write_batch_size": 7}
    ways = [{"compression": codec} for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]]
    ways += [{"data_page_version": "2.0"}, {"version": "1.0", "store_schema": False}, {"row_group_size": 9}]
    ways += [{"write_page_index": True, "write_page_checksum": True}, {"use_compliant_nested_type": False}]
    for encoding in ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]:
        encodings = {"text": encoding, "vector.list.element": "BYTE_STREAM_SPLIT", "id": "DELTA_BINARY_PACKED"}
        ways.append({"use_dictionary": False, "column_encoding": encodings})
    for index, way in enumerate(ways):
        pq.write_table(TABLE, f"pyarrow-{index}.parquet", **small_pages, **way)
        check_table(f"pyarrow-{index}.parquet")


def other_writers():
    frame = pl.from_arrow(TABLE)
    frame.write_parquet("polars.parquet", data_page_size=500)
    frame.with_columns(pl.col("text").cast(pl.Categorical)).write_parquet("polars-categorical.parquet")
    frame.write_ipc("polars.arrow", compression="zstd")
    frame.write_ipc_stream("polars-stream.arrow")
    frame.write_ndjson("polars.jsonl")
    pyarrow.feather.write_feather(TABLE, "pyarrow.feather", chunksize=33)
    database = duckdb.connect()
    database.register("source", TABLE)
    for name, options in [("duckdb.parquet", ""), ("duckdb-v2.parquet", "(PARQUET_VERSION V2)"), ("duckdb.json", "")]:
        database.execute(f"COPY source TO '{name}' {options}")
    database.execute("COPY source TO 'duckdb.jsonl.zst' (FORMAT json, COMPRESSION zstd)")
    dataset = datasets.Dataset(TABLE)
    dataset.save_to_disk("datasets-folder")
    dataset.to_parquet("datasets.parquet")
    with gzip.open("python.jsonl.gz", "wt", encoding="utf-8-sig", newline="\r\n") as file:
        for row in TABLE.to_pylist():
            print(json.dumps({key: value for key, value in row.items() if value is not None}), file=file)
    for pattern in ["polars*", "pyarrow.feather", "duckdb*", "datasets*", "python*"]:
        for path in Path().glob(pattern):
            check_table(path)


def tensor_forms():
    values = np.arange(5 * 24, dtype=np.float32).reshape(5, 2, 3, 4)
    # NumPy is the oracle here: pyarrow 27's own conversions scramble a permutation that is not its own inverse.
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[2, 0, 1])
    permuted = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(values.ravel(), 24))
    columns = {"fixed": pa.FixedShapeTensorArray.from_numpy_ndarray(values.astype(np.float16)), "permuted": permuted}
    columns["raw"] = pa.array([(row.view(np.uint32) >> 16).astype("<u2").tobytes() for row in values])
    pq.write_table(pa.table(columns), "tensors.parquet")
    expected = {"fixed": values.tolist(), "permuted": values.transpose(0, 3, 1, 2).tolist(), "raw": values.tolist()}
    check("tensors.parquet", {}, expected, input_keys="[input.tensors.raw]\ndtype = 'bf16'\nshape = [2, -1, 4]")

    features = datasets.Features({"grid": datasets.Array2D((None, 4), "float32")})
    grids = [values[row, 0, : row % 3 + 1].tolist() for row in range(5)]
    datasets.Dataset.from_dict({"grid": grids}, features).to_parquet("array2d.parquet")
    check("array2d.parquet", {}, {"grid": grids})


def every_type_passes_through():
    moment = datetime.datetime(2024, 2, 29, 12, 30, 45, 123000)
    columns = {
        "small": pa.array([-1, None], pa.int8()),
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "half": pa.array(np.array([1.5, np.nan], np.float16)),
        "flag": pa.array([True, None]),
        "nothing": pa.nulls(2),
        "money": pa.array([decimal.Decimal("12.34"), None], pa.decimal128(30, 2)),
        "day": pa.array([moment.date(), None]),
        "time": pa.array([moment.time(), None]),
        "zoned": pa.array([moment, None], pa.timestamp("ms", "Europe/Paris")),
        "nanos": pa.array([moment, None], pa.timestamp("ns")),
        "duration": pa.array([datetime.timedelta(seconds=5), None]),
        "bytes": pa.array([b"\xff\x00", None]),
        "digest": pa.array([b"abcd", None], pa.binary(4)),
        "view": pa.array(["a string that is not inline", None], pa.string_view()),
        "category": pa.array(["a", None]).dictionary_encode(),
        "map": pa.array([[("key", [1, 2]), ("other", None)], None], pa.map_(pa.string(), pa.list_(pa.int32()))),
        "pair": pa.array([["a", "b"], ["c", None]], pa.list_(pa.string(), 2)),
        "turns": pa.array([[{"role": "user", "parts": [["a"], []]}, None], None]),
        "json": pa.array(['{"a": 1}', None], pa.json_()),
        "uuid": pa.array([bytes(range(16)), None], pa.uuid()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 2), np.float32)),
    }
    table = pa.table({"text": ["a", "b"], **columns}).replace_schema_metadata({"pandas": "{}"})
    pq.write_table(table, "types.parquet")
    pyarrow.feather.write_feather(table, "types.arrow")
    expected = pq.read_table("types.parquet")
    for path in ["types.parquet", "types.arrow"]:
        output = check(path, {"text": ["a", "b"]}, {}, expected)
        plain = {"view": pa.string(), "pair": pa.list_(pa.string())}
        changed = [name for name in columns if output[name].type != plain.get(name, expected[name].type)]
        assert not changed, f"{path}: {[output.schema.field(name) for name in changed]}"


datasets.disable_progress_bars()
pyarrow_parquet()
other_writers()
tensor_forms()
every_type_passes_through()
