"""Large layouts run within `--memory`, and a row past a limit is refused under a cap that could not hold it twice."""

import json
import os
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from oracle import command, double, tokenize

MIB = 1 << 20
SENTENCE = "The crew trims the mainsail while the soup simmers under a clear night sky. "


def run(arguments, cap_mib=None):
    """The exit code, the report, the messages and the peak resident MiB. `cap_mib` limits the address space."""
    cap = f"ulimit -v {cap_mib * 1024}" if cap_mib else ":"
    # A child inherits the peak of the process that forks it, so a small shell stands between.
    script = f'{cap}; "$@" >report 2>messages & while grep VmHWM /proc/$!/status; do sleep 0.02; done 2>&1; wait $!'
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"} if cap_mib else None
    shell = subprocess.run(["sh", "-c", script, "sh", *arguments], capture_output=True, text=True, env=environment)
    peak = max((int(line.split()[1]) for line in shell.stdout.splitlines() if line.startswith("VmHWM")), default=0)
    return shell.returncode, json.loads(Path("report").read_text() or "{}"), Path("messages").read_text(), peak / 1024


def stays_within_memory(path, stage, rows):
    code, report, messages, peak = run([*command(path, [stage]), "--memory", "512MiB", "--threads", "16"])
    print(f"{path}: peak {peak:.0f} MiB")
    assert code == 0 and report["rows_out"] == rows, f"{path}: {messages}"
    assert 0 < peak < 640, f"{path}: peak {peak:.0f} MiB"


def large_layouts():
    # 800 MB of text each, in one row group or one file: more than the memory allowed.
    rows, document = 100_000, SENTENCE * 105
    database = duckdb.connect()
    database.execute(f"CREATE VIEW source AS SELECT range AS id, range || '{document}' AS text FROM range({rows})")
    database.execute("COPY source TO 'large-pages.parquet'")
    stays_within_memory("large-pages.parquet", tokenize("text"), rows)
    database.execute("COPY source TO 'lines.jsonl.zst' (FORMAT json, COMPRESSION zstd)")
    stays_within_memory("lines.jsonl.zst", tokenize("text"), rows)

    repeats = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [document])
    pq.write_table(pa.table({"text": repeats}), "dictionary.parquet", write_statistics=False)
    stays_within_memory("dictionary.parquet", tokenize("text"), rows)

    vectors = pa.FixedSizeListArray.from_arrays(np.ones(rows * 2048, np.float32), 2048)
    pq.write_table(pa.table({"vector": vectors}), "vectors.parquet")
    stays_within_memory("vectors.parquet", double("vector", "doubled"), rows)


def refuses_one_row(path, stage, place):
    code, _, messages, _ = run([*command(path, [stage]), "--threads", "2"], cap_mib=900)
    assert code == 1 and f"{path}, {place}:" in messages and "limit" in messages, f"{path}: {messages}"
    code, report, messages, _ = run([*command(path, [stage], "on_error = 'skip'"), "--threads", "2"], cap_mib=900)
    assert code == 0 and (report["rows_out"], report["rows_dropped"]) == (2, {"row_too_large": 1}), messages


def rows_past_the_limits():
    huge = "a" * (500 * MIB)
    table = pa.table({"text": ["before", huge, "after"]})
    pq.write_table(table, "row.parquet", compression="zstd", write_statistics=False)
    refuses_one_row("row.parquet", tokenize("text"), "row 1")

    with pa.output_stream("line.jsonl.zst") as file:
        for text in ["before", huge, "after"]:
            file.write(f'{{"text": "{text}"}}\n'.encode())
    refuses_one_row("line.jsonl.zst", tokenize("text"), "line 2")

    width = 2**26 + 1
    wide = pa.ListArray.from_arrays([0, 1, 1 + width, 2 + width], np.zeros(2 + width, np.float32))
    pq.write_table(pa.table({"vector": wide}), "wide.parquet", row_group_size=1)
    refuses_one_row("wide.parquet", double("vector", "doubled"), "row 1")


large_layouts()
rows_past_the_limits()
