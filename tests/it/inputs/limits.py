"""A row past a limit is refused under a cap that could not hold it twice, and wide or sparse rows fit the budget."""

import itertools
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from oracle import command, double, tokenize

MIB = 1 << 20
MEASURE = Path(__file__).parents[3] / "bench/measure.py"


def run(arguments):
    """The exit code, the report and the messages, with the address space capped at 900 MiB."""
    capped = ["sh", "-c", f'ulimit -v {900 * 1024}; exec "$@"', "sh", *arguments]
    done = subprocess.run(capped, capture_output=True, text=True, env=os.environ | {"MALLOC_ARENA_MAX": "1"})
    return done.returncode, json.loads(done.stdout), done.stderr


def refuses_one_row(path, stage, place):
    code, _, messages = run([*command(path, [stage]), "--threads", "2"])
    assert code == 1 and f"{path}, {place}:" in messages and "limit" in messages, f"{path}: {messages}"
    code, report, messages = run([*command(path, [stage], "on_error = 'skip'"), "--threads", "2"])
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


def lines_of_many_values():
    def write(item, count):
        line = '{"text": "a", "x": [' + f"{item}," * (count - 1) + item + "]}\n"
        with pa.output_stream("values.jsonl.zst") as file:
            file.write(f'{{"text": "before"}}\n{line}{{"text": "after"}}\n'.encode())

    write("[]", 2**26)
    refuses_one_row("values.jsonl.zst", tokenize("text"), "line 2")

    write('{"a":1}', 4 * MIB)
    code, _, messages = run([*command("values.jsonl.zst", []), "--threads", "2"])
    assert code == 0, messages
    assert pc.list_value_length(pq.read_table("out/data")["x"]).to_pylist() == [None, 4 * MIB, None]


def keys_that_are_data():
    """A run warns when it passes its budget."""
    for keys, in_lists in itertools.product([250, 1000], [False, True]):
        counts = [{f"w{index % keys}": 1} for index in range(150_000)]
        rows = [counts[start : start + 100] for start in range(0, len(counts), 100)] if in_lists else counts
        Path("sparse.jsonl").write_text("".join(json.dumps({"counts": row}) + "\n" for row in rows))
        code, report, messages = run([*command("sparse.jsonl", []), "--threads", "2", "--memory", "256MiB"])
        assert code == 0 and report["rows_out"] == len(rows) and "--memory" not in messages, messages


def many_files_of_nested_keys():
    Path("nested").mkdir()
    for file in range(128):
        rows = ({"counts": {f"w{row % 900}": {f"x{file}-{row}": {"n": 1}}}} for row in range(5000))
        Path(f"nested/{file}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run_within("nested", 128)


def a_scan_for_types_of_files_with_large_dictionaries():
    Path("xz").mkdir()
    line = json.dumps({"x": 1, "text": "a" * 1000}) + "\n"
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 * MIB}]
    packed = lzma.compress((line * 70_000 + '{"x": 0.5}').encode(), filters=filters)
    for file in range(8):
        Path(f"xz/{file}.jsonl.xz").write_bytes(packed)
    assert "widened" in run_within("xz", 256)


def run_within(path, mebibytes):
    arguments = [*command(path, []), "--threads", "8", "--memory", f"{mebibytes}MiB"]
    timed = subprocess.run([sys.executable, "-S", MEASURE, *arguments], capture_output=True, text=True, check=True)
    assert json.loads(timed.stdout)["peak_bytes"] < 1.1 * mebibytes * MIB, timed.stdout
    return timed.stderr


rows_past_the_limits()
many_files_of_nested_keys()
a_scan_for_types_of_files_with_large_dictionaries()
lines_of_many_values()
keys_that_are_data()
