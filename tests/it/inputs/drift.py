"""Random JSON whose types drift, over random files, gives back every value as Python's `json` reads it.

ROCPIPE_TEST_ROUNDS sets the number of datasets, and ROCPIPE_TEST_SEED the seed of the first.
"""

import bz2
import gzip
import json
import lzma
import math
import os
import random
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from oracle import command, tokenize

SCALARS = [
    lambda r: None,
    lambda r: r.random() < 0.5,
    lambda r: r.randint(-5, 5),
    lambda r: r.randint(0, 2**64 - 1),
    lambda r: r.choice([2**53, 2**53 + 1, -(2**63), 2**63, 2**64, -(2**63) - 1, 10**40, 2**200 + 1]),
    lambda r: float(r.randint(-3, 3)),
    lambda r: r.choice([0.1, -2.5e-300, 1e300, 1e22, math.inf, r.random()]),
    lambda r: math.nan,
    lambda r: r.choice(["", "a", "5", "null", '{"a": 1}', 'é\n"\\😀\x00', "2020-01-02"]),
]
CODECS = {"": bytes, ".gz": gzip.compress, ".xz": lambda text: lzma.compress(text, preset=0), ".bz2": bz2.compress}


def shape(r, depth=0):
    """A maker of values of one type, or now and then of two."""
    if r.random() < 0.15:
        makers = [shape(r, depth), shape(r, depth)]
        return lambda r: r.choice(makers)(r)
    kind = r.random() if depth < 3 else 0
    if kind < 0.55:
        return r.choice(SCALARS)
    if kind < 0.75:
        item = shape(r, depth + 1)
        return lambda r: [item(r) for _ in range(r.randint(0, 3))]
    return object_shape(r, depth + 1)


def object_shape(r, depth):
    members = {key: shape(r, depth) for key in r.sample(["a", "b", "c d", "é.f"], r.randint(0, 3))}
    return lambda r: {key: make(r) for key, make in members.items() if r.random() < 0.9}


def write_dataset(r):
    """Returns the rows of each file, by its stem."""
    shutil.rmtree("in", ignore_errors=True)
    Path("in").mkdir()
    files, make = {}, object_shape(r, 0)
    for stem in map(str, range(r.randint(1, 5))):
        rows = []
        for _ in range(r.randint(1, 3)):
            make = object_shape(r, 0) if r.random() < 0.5 else make
            rows += [{"text": "a", **make(r)} for _ in range(r.randint(1, 4))]
        files[stem] = rows
        if r.random() < 0.25 and write_parquet(rows, f"in/{stem}.parquet"):
            continue
        lines = [json.dumps(row, ensure_ascii=r.random() < 0.5) for row in rows]
        # White space puts the later lines beyond the sample of any file but the first.
        lines[0] = lines[0][:-1] + " " * r.choice([0, 300_000]) + "}"
        text = "\n".join(lines) if r.random() < 0.8 else "[" + ",\n".join(lines) + "]"
        suffix, compress = r.choice(list(CODECS.items()))
        Path(f"in/{stem}.jsonl{suffix}").write_bytes(compress(text.encode()))
    return files


def write_parquet(rows, path):
    """False if pyarrow cannot store these values as they are."""
    try:
        table = pa.Table.from_struct_array(pa.array(rows))
        pq.write_table(table, path)
        if all(map(is_same, rows, table.to_pylist())):
            return True
    except (pa.ArrowException, OverflowError):
        pass
    Path(path).unlink(missing_ok=True)
    return False


def decoded(value, data_type):
    """The value, with its JSON text parsed."""
    if value is None:
        return None
    if isinstance(data_type, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(data_type):
        return {field.name: decoded(value[field.name], field.type) for field in data_type}
    if pa.types.is_list(data_type):
        return [decoded(item, data_type.value_type) for item in value]
    return value


def is_same(given, found, data_type=None):
    """An absent key counts as null. So does NaN, in a column of strings."""
    is_nan = isinstance(given, float) and math.isnan(given)
    if isinstance(given, dict) and isinstance(found, dict):
        types = {field.name: field.type for field in data_type} if isinstance(data_type, pa.StructType) else {}
        return all(is_same(given.get(key), found.get(key), types.get(key)) for key in {*given, *found})
    if isinstance(given, list) and isinstance(found, list):
        item_type = data_type.value_type if isinstance(data_type, pa.ListType) else None
        return len(given) == len(found) and all(is_same(a, b, item_type) for a, b in zip(given, found, strict=True))
    if is_nan:
        return found is None if data_type == pa.string() else isinstance(found, float) and math.isnan(found)
    return given == found and isinstance(given, bool) == isinstance(found, bool)


def check(seed):
    """Returns whether the schema was widened during the run."""
    r = random.Random(seed)
    files = write_dataset(r)
    arguments = command("in", [tokenize("text")], r.choice(["", "on_error = 'skip'"]))
    run = subprocess.run(arguments, capture_output=True, text=True)
    assert run.returncode == 0 and json.loads(run.stdout)["complete"], f"seed {seed}: {run.stderr}"
    tables = {stem: pq.read_table(f"out/data/{stem}.parquet").drop_columns("ids") for stem in files}
    for stem, table in tables.items():
        assert table.schema == tables["0"].schema, f"seed {seed}: the schemas differ"
        row_type = pa.struct(table.schema)
        found = [decoded(row, row_type) for row in table.to_pylist()] or [{}] * len(files[stem])
        for given, row in zip(files[stem], found, strict=True):
            assert is_same(given, {**row, "text": "a"}, row_type), f"seed {seed}: {given} became {row} as {row_type}"
    verify = subprocess.run([arguments[0], "verify", "pipeline.toml"], capture_output=True, text=True)
    assert verify.returncode == 0, f"seed {seed}: {verify.stdout} {verify.stderr}"
    return "is widened" in run.stderr


first, rounds = int(os.environ.get("ROCPIPE_TEST_SEED", "0")), int(os.environ.get("ROCPIPE_TEST_ROUNDS", "100"))
widened = sum(map(check, range(first, first + rounds)))
assert widened > rounds / 20, f"only {widened} of {rounds} runs widened their schema"
print(f"{widened} of {rounds} runs widened their schema")
