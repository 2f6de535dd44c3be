"""Writes inputs and pipelines, runs the program, and reads its output. A script's first argument is the program."""

import collections
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from manual import Document

SAMPLES = Path(__file__).resolve().parents[3] / "sample-data"
GLOBAL = {"seed": 7, "scope": "global", "files": 3}


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def inputs(**weights):
    """An [[input]] table for each folder. A weight of None is left out."""
    return [{"name": name, "path": name} | ({} if it is None else {"weight": it}) for name, it in weights.items()]


def tokenize(tokenizer=SAMPLES / "tokenizer.json", **keys):
    return {"op": "tokenize", "input": "text", "output": "input_ids", "tokenizer": str(tokenizer)} | keys


def rocpipe(*args, code=0, env=None):
    done = subprocess.run([sys.argv[1], *args], capture_output=True, text=True, env=os.environ | (env or {}))
    is_clean = "panicked" not in done.stderr and "internal error" not in done.stderr
    assert done.returncode == code and is_clean, f"{args}\n{Path('pipeline.toml').read_text()}\n{done.stderr}"
    return done


def start(sources, stages, output, *flags, device="cpu", afresh=True, **expected):
    pipeline = {"input": sources, "stage": stages, "output": {"path": "out"} | output}
    Path("pipeline.toml").write_text("".join(f"{key} = {toml(it)}\n" for key, it in pipeline.items() if it))
    if afresh:
        shutil.rmtree(pipeline["output"]["path"], ignore_errors=True)
    return rocpipe("run", "pipeline.toml", "--json", "--device", device, *flags, **expected)


def run(*args, **keys):
    """Returns the report of a run that completes its dataset."""
    report = json.loads(start(*args, **keys).stdout)
    assert report["complete"]
    return report


def manifest():
    return json.loads(Path("out/_rocpipe/manifest.json").read_text())


def write(name, table):
    """Returns the file's documents. Small row groups let a small batch size give many batches."""
    table, path = pa.table(table), Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        pq.write_table(table, path, row_group_size=len(table) // 8 + 1)
    return [Document(name, row, columns) for row, columns in enumerate(table.to_pylist())]


def read(folder="out/data", **keys):
    """The rows of each file, by its name without the suffix."""
    files = {}
    for path in sorted(Path(folder).rglob("*.*")):
        name = str(path.relative_to(folder).with_suffix(""))
        if path.suffix == ".parquet":
            files[name] = pq.ParquetFile(path).read(**keys).to_pylist()
        elif path.suffix == ".idx":
            index = path.read_bytes()
            ids = np.fromfile(path.with_suffix(".bin"), {8: "<u2", 4: "<i4"}[index[17]])
            lengths = np.frombuffer(index, "<i4", int.from_bytes(index[18:26], "little"), 34)
            assert lengths.sum() == len(ids), name
            files[name] = [{"input_ids": it.tolist()} for it in np.split(ids, lengths.cumsum())[:-1]]
    return files


def places(folder="out/data"):
    """How often each (file, row) is in an output that has provenance."""
    files = read(folder, columns=["source_file", "source_row"])
    return collections.Counter((row["source_file"], row["source_row"]) for rows in files.values() for row in rows)


def assert_same_files(found, expected):
    pipeline = Path("pipeline.toml").read_text()
    assert sorted(found) == sorted(expected), f"{pipeline}{sorted(found)}, expected {sorted(expected)}"
    for name, rows in expected.items():
        assert len(found[name]) == len(rows), f"{pipeline}{name} has {len(found[name])} rows, expected {len(rows)}"
        for number, (row, wanted) in enumerate(zip(found[name], rows, strict=True)):
            assert row == wanted, f"{pipeline}row {number} of {name} is\n{row}, expected\n{wanted}"


def main(script):
    """Calls the function that the second argument names with the other arguments."""
    script[sys.argv[2]](*sys.argv[3:])
