"""What a `python` stage takes and gives."""

import datetime
import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import SAMPLE, TOKENIZE, command, pipeline, python_stage, save, write, written

import rocpipe

ODD = {"op": "filter", "where": "id % 2 = 1"}
calls = []


def record(batch, offset=0):
    calls.append(batch)
    return {"y": [id + offset for id in batch["id"].to_pylist()]}


def recording(**keys):
    calls.clear()
    return {"op": "python", "function": record, "inputs": ["id"], "outputs": {"y": "int64"}, **keys}


def test_the_function_gets_each_kept_row_once_in_batches(corpus):
    stage = recording(inputs=["text", "id", "input_ids"], batch_rows=7, args={"offset": 5})
    rocpipe.run(pipeline(ODD, TOKENIZE, stage, columns=["text", "id", "input_ids", "y"]))
    table = written()
    assert table["y"].to_pylist() == [id + 5 for id in corpus["id"].to_pylist() if id % 2]
    assert max(map(len, calls)) == 7 and min(map(len, calls)) > 0
    given = sorted((row for batch in calls for row in batch.to_pylist()), key=lambda row: row["id"])
    assert given == table.drop_columns("y").to_pylist() and calls[0].schema.types == table.schema.types[:3]


@pytest.mark.parametrize(
    "declared, returned, expected",
    [
        ("float32", "[0.5, None, 2]", [0.5, None, 2]),
        ("float32", "np.array([0.5, 1, 2])", [0.5, 1, 2]),
        ("float16", "np.array([0.5, 1, 2])", [0.5, 1, 2]),
        ("int8", "(n for n in [1, 2.0, None])", [1, 2, None]),
        ("uint64", "[2**64 - 1, 0, None]", [2**64 - 1, 0, None]),
        ("bool", "pa.chunked_array([[True], [None, False]])", [True, None, False]),
        ("string", "pa.array(['é', None, 'é']).dictionary_encode()", ["é", None, "é"]),
        ("string", "[None] * 3", [None] * 3),
        ("binary", "[b'\\xff', b'', None]", [b"\xff", b"", None]),
        ("date", "[datetime.date(2020, 1, 2)] * 3", [datetime.date(2020, 1, 2)] * 3),
        ("list<float32>", "np.arange(6.0).reshape(2, 3).T", [[0, 3], [1, 4], [2, 5]]),
        ("list<float32, 1>", "[[1], None, [2]]", [[1], None, [2]]),
        ("list<int32>", "[[], None, [1, 2]]", [[], None, [1, 2]]),
        ("list<uint8>", "[[], None, [1, 2]]", [[], None, [1, 2]]),
        ("list<list<float32, 2>>", "[[[1, 2], [3, 4]], [], None]", [[[1, 2], [3, 4]], [], None]),
        ("list<list<int32>>", "[[[1], [2, 3]], [], None]", [[[1], [2, 3]], [], None]),
        ("list<string>", "[['a', None], [], None]", [["a", None], [], None]),
        (
            "struct<a: int32, b: string>",
            "[{'b': 'x'}, None, {'a': 1}]",
            [{"a": None, "b": "x"}, None, {"a": 1, "b": None}],
        ),
    ],
)
@pytest.mark.parametrize("later", [[], [{"op": "dedup", "input": "text"}]], ids=["written", "stored by a pass"])
def test_results_get_their_declared_type(declared, returned, expected, later):
    write("in/rows.jsonl", "".join(json.dumps({"id": id, "text": f"row {id}"}) + "\n" for id in range(6)))
    code = f"import datetime, numpy as np, pyarrow as pa\ndef f(batch): return {{'y': {returned}}}"
    rocpipe.run(pipeline(ODD, python_stage(code, {"y": declared}), *later))
    assert written().to_pydict() == {"id": [1, 3, 5], "text": ["row 1", "row 3", "row 5"], "y": expected}


@pytest.mark.parametrize(
    "declared, returned, message",
    [
        ("int64", "None", 'returned NoneType, where a mapping such as {"y": values}'),
        ("int64", "[1] * n", "returned list, where a mapping"),
        ("int64", "{'x': [1] * n}", "returned no `y`, but `x`"),
        ("int64", "{'y': [1] * (n - 1)}", "returned 9 values of `y` for 10 rows"),
        ("int64", "{'y': 1}", "that Arrow cannot hold"),
        ("string", "{'y': 'x' * n}", "returned one str for `y`"),
        ("float32", "{'y': ['1'] * n}", "returned string for `y`, and `outputs` says float32"),
        ("string", "{'y': [1] * n}", "returned int64 for `y`"),
        ("bool", "{'y': [1] * n}", "returned int64 for `y`"),
        ("float32", "{'y': [[1.0]] * n}", "returned list<float64> for `y`"),
        ("int32", "{'y': [1.5] * n}", "does not fit int32"),
        ("float32", "{'y': [1.5] + [True] * (n - 1)}", "they mix bool and float"),
        ("date", "{'y': [date(2020, 1, 1)] + [datetime(2020, 1, 1, 5)] * (n - 1)}", "they mix date and datetime"),
        (
            "timestamp",
            "{'y': [datetime.now(), datetime.now().astimezone()] * (n // 2)}",
            "have a time zone",
        ),
        ("int8", "{'y': [300] * n}", "does not fit int8"),
        ("float32", "{'y': [1e300] * n}", "does not fit float32"),
        ("list<float32, 2>", "{'y': [[1.0]] * n}", "does not fit list<float32, 2>"),
        ("list<float32>", "{'y': [[1.0, None]] * n}", "gave a wrong value: column `y`"),
        ("struct<a: int32>", "{'y': [{'a': 1, 'b': 2}] * n}", "returned struct<a: int64, b: int64>"),
    ],
)
def test_a_wrong_result_fails_the_run_whatever_on_error_says(corpus, declared, returned, message):
    code = f"from datetime import *\ndef f(batch):\n n = len(batch)\n return {returned}"
    stage = python_stage(code, {"y": declared}, batch_rows=10)
    with pytest.raises(
        rocpipe.RunError, match=r"`stage.py:f` failed on .*in/part-0\d.parquet, row 0.*" + re.escape(message)
    ):
        rocpipe.run({**pipeline(stage), "input": {"path": "in", "on_error": "skip"}})
    assert list(Path("out").rglob("*.parquet")) == []


def test_an_exception_has_its_traceback_the_file_and_the_rows(corpus):
    code = """
        def inner(id):
            if id == 2_000_045:
                raise ValueError("no \\x1b[0m way")
            return id
        def f(batch):
            __import__("os").system("echo chatter")
            return {"y": [inner(id) for id in batch["id"].to_pylist()]}
    """
    file = save(pipeline(python_stage(code, batch_rows=10)))
    with pytest.raises(rocpipe.RunError) as raised:
        rocpipe.run(file, threads=1)
    first, *traceback = str(raised.value).splitlines()
    assert re.fullmatch(
        r"`stage.py:f` failed on .*in/part-02.parquet, row 40 to row 49: ValueError: no \\u\{1b\}\[0m way", first
    )
    assert re.findall(r'File ".*/(.*)", line (\d+), in (f|inner)', "\n".join(traceback)) == [
        ("stage.py", "8", "f"),
        ("stage.py", "4", "inner"),
    ]
    assert isinstance(raised.value.__cause__, ValueError) and raised.value.report["files_done"] == 2

    done = command("run", file, "--json", status=1)
    assert "in inner" in json.loads(done.stdout)["error"] and "chatter" in done.stderr and "\x1b" not in done.stderr


def test_later_stages_read_the_results_and_an_input_can_be_replaced(corpus):
    code = """
        import numpy as np, pyarrow.compute as pc
        topics = np.load(%r)
        def f(batch):
            return {"text": pc.utf8_upper(batch["text"]), "vector": topics[batch["id"].to_numpy() %% 4]}
    """ % str(SAMPLE / "topics.npy")  # noqa: UP031
    stage = python_stage(code, {"vector": "list<float32>", "text": "string"}, inputs=["id", "text"])
    nearest = {"op": "nearest", "input": "vector", "references": str(SAMPLE / "topics.npy"), "output": "topic"}
    rocpipe.run(pipeline(stage, nearest, {"op": "filter", "where": "text LIKE '%A%'"}))
    rows = [row for row in corpus.to_pylist() if "A" in (row["text"] or "").upper()]
    table = written()
    assert table.column_names[:4] == ["id", "text", "vector", "topic"]
    assert table["topic"].to_pylist() == [[row["id"] % 4] for row in rows]
    assert all(text == text.upper() for text in table["text"].to_pylist())


def test_args_keep_their_order_and_types(corpus):
    args = {"z": {"b": 1, "a": [1.0, float("inf"), True, "é"]}, "a": -(2**63)}
    stage = python_stage("def f(batch, **args): return {'y': [repr(args)] * len(batch)}", {"y": "string"}, args=args)
    assert next(rocpipe.stream(pipeline(stage)))["y"][0].as_py() == repr(args)


def test_a_reused_buffer_does_not_change_earlier_results(corpus):
    code = """
        import numpy as np
        buffer = np.empty(10, np.int64)
        def f(batch):
            buffer[:] = batch["id"]
            return {"y": buffer}
    """
    rocpipe.run(pipeline(python_stage(code, batch_rows=10)))
    assert written()["y"] == corpus["id"]


def test_results_far_larger_than_their_rows_split_the_batch(corpus):
    code = "import numpy as np\ndef f(batch): return {'y': np.repeat(batch['id'].to_numpy()[:, None], 8192, 1)}"
    stage = python_stage(code, {"y": "list<int64>"}, batch_rows=64)
    last = {"op": "compute", "expression": "y[8192]", "output": "last"}
    report = rocpipe.run(pipeline(stage, last, columns=["last"]), memory="64MiB")
    assert written()["last"] == corpus["id"] and report["counters"]["batches_redone_smaller"] > 0


def test_a_class_is_made_once_even_if_the_job_is_planned_again():
    rows = [{"id": id, "extra": 1 if id < 30_000 else "late", "text": "x" * 600} for id in range(30_001)]
    write("in/rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    code = """
        import dataclasses, sqlite3
        from sibling import FACTOR
        @dataclasses.dataclass
        class f:
            add: dict
            def __post_init__(self):
                self.only_for_this_thread = sqlite3.connect(":memory:")
                open("made", "a").write("once ")
            def __call__(self, batch):
                self.only_for_this_thread.execute("select 1")
                return {"y": [id * FACTOR + self.add["n"][0] for id in batch["id"].to_pylist()]}
    """
    write("sibling.py", "FACTOR = 2")
    job = pipeline(python_stage(code, args={"add": {"n": [1]}}))
    with pytest.warns(rocpipe.PipelineWarning) as warned:
        rocpipe.run(job)
    assert any("widened" in str(warning.message) for warning in warned)
    assert written()["y"].to_pylist() == [id * 2 + 1 for id in range(30_001)]
    assert rocpipe.run(job)["files_skipped"] == 1 and Path("made").read_text() == "once "


def test_calls_overlap_only_as_far_as_concurrency_allows(corpus):
    code = """
        import threading
        class f:
            def __init__(self, parties):
                self.together, self.room = threading.Barrier(parties, timeout=60), threading.Semaphore(parties)
            def __call__(self, batch):
                assert self.room.acquire(blocking=False)
                self.together.wait()
                threading.Event().wait(0.002)
                self.room.release()
                return {"y": batch["id"]}
    """
    for keys in [{}, {"concurrency": 4}]:
        stage = python_stage(code, args={"parties": keys.get("concurrency", 1)}, batch_rows=50, **keys)
        rocpipe.run(pipeline(stage), overwrite=True, threads=4)
        assert written()["y"] == corpus["id"]


def test_passes_do_not_call_the_function_again(corpus):
    dedup, shuffle = {"op": "dedup", "input": "text", "method": "exact"}, {"seed": 1, "scope": "global"}
    code = "import uuid\ndef f(batch): return {'text': [uuid.uuid4().hex for _ in range(len(batch))]}"
    fresh, counted = python_stage(code, {"text": "string"}), recording(inputs=["id", "text"])
    job = pipeline(fresh, counted, dedup, TOKENIZE, shuffle=shuffle, mix={"tokens": 5000}, columns=["id", "text", "y"])
    rocpipe.run(job)
    seen = [row for batch in calls for row in batch.to_pylist()]
    assert sorted(row["id"] for row in seen) == corpus["id"].to_pylist()
    rows = pq.read_table("out/data").to_pylist()
    assert rows and all(row.pop("y") == row["id"] and row in seen for row in rows)


@pytest.mark.parametrize(
    "keys, key, message",
    [
        ({"function": "stage.py"}, "function", "a colon and a name"),
        ({"function": "absent.py:f"}, "function", "No such file"),
        ({"function": "no.such.module:f"}, "function", "ModuleNotFoundError"),
        ({"function": "broken.py:f"}, "function", "broken.py, line 1"),
        ({"function": "raises.py:f"}, "function", "ZeroDivisionError: division by zero"),
        ({"function": "stage.py:scoer"}, "function", "did you mean `score`?"),
        ({"function": "stage.py:NUMBER"}, "function", "cannot be called"),
        ({"function": "builtins:len"}, "function", "add `version = 1`"),
        ({"function": lambda batch: 0}, "function", "top level of a module"),
        ({"args": {"scael": 2}}, "args", "takes batch, scale"),
        ({"args": 2}, "args", "expected a table"),
        ({"inputs": []}, "inputs", "is empty"),
        ({"inputs": ["idd"]}, "inputs", "did you mean `id`?"),
        ({"outputs": {"y": "float"}}, "outputs", "float16 to float64"),
        ({"outputs": {"y": "json"}}, "outputs", "json.dumps"),
        ({"batch_rows": 0}, "batch_rows", "out of range"),
    ],
)
def test_mistakes_are_found_before_any_row_is_read(corpus, keys, key, message):
    write("broken.py", "def f(")
    write("raises.py", "1 / 0")
    stage = {**python_stage("NUMBER = 1\ndef f(batch, scale=1): pass\nscore = f"), **keys}
    with pytest.raises(rocpipe.PipelineError) as raised:
        rocpipe.run(pipeline(stage, {"op": "filter", "where": "y > 0"}))
    assert re.findall(r'--> pipeline\["stage"\]\[(\d)\]\["(\w+)', str(raised.value)) == [("0", key)]
    assert message in str(raised.value)
