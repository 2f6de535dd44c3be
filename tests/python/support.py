import json
import random
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

REPOSITORY = Path(__file__).resolve().parents[2]
SAMPLE = REPOSITORY / "sample-data"
COMMAND = Path(sys.executable).with_name("rocpipe")
TOKENIZE = {"op": "tokenize", "input": "text", "output": "input_ids", "tokenizer": str(SAMPLE / "tokenizer.json")}


def write_corpus(files=6, rows=200):
    """Writes `in/`, whose files differ in size and have nulls, and returns all rows."""
    chance, tables = random.Random(1), []
    words = " ".join(pq.read_table(SAMPLE / "pages.parquet")["text"].to_pylist()).split()
    Path("in").mkdir()
    for file in range(files):
        ids = range(file * 10**6, file * 10**6 + rows * (3 if file == 0 else 1))
        texts = [None if id % 50 == 7 else " ".join(chance.choices(words, k=chance.randrange(60))) for id in ids]
        tables.append(pa.table({"id": ids, "text": texts}))
        pq.write_table(tables[-1], f"in/part-{file:02}.parquet", row_group_size=100)
    return pa.concat_tables(tables)


def pipeline(*stages, **output):
    return {"input": {"path": "in"}, "stage": list(stages), "output": {"path": "out", **output}}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))


def python_stage(code, outputs=None, **keys):
    """Writes `stage.py`, whose `f` the stage calls."""
    write("stage.py", code)
    return {"op": "python", "function": "stage.py:f", "inputs": ["id"], "outputs": outputs or {"y": "int64"}, **keys}


def save(job, path="pipeline.toml"):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(it)}" for key, it in item.items()) + "}"
        return "[" + ", ".join(map(value, item)) + "]" if isinstance(item, list) else json.dumps(item)

    Path(path).write_text("".join(f"{key} = {value(item)}\n" for key, item in job.items()))
    return path


def written(folder="out/data"):
    return pa.concat_tables(pq.read_table(file) for file in sorted(Path(folder).glob("*.parquet")))


def collect(stream):
    return pa.Table.from_batches(stream, stream.schema)


def command(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def script(code, status=0):
    """Runs `code` in a new Python."""
    write("script.py", code)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)
