"""A stream has the rows that pyarrow reads from the same pipeline's files."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import SAMPLE, TOKENIZE, collect, pipeline, script, write_corpus, written

import rocpipe

ENDED = {**TOKENIZE, "eos": 0}
SOME = {"op": "filter", "where": "id % 3 > 0 AND id // 1000000 != 2"}
EMBED = {"op": "embed", "input": "input_ids", "output": "v", "table": str(SAMPLE / "embeddings.safetensors")}
JOBS = {
    "copy": pipeline(),
    "filtered": pipeline(SOME, TOKENIZE, columns=["text", "input_ids", "id"], provenance=True),
    "tensors": pipeline({**TOKENIZE, "count": "n"}, {**EMBED, "window": 8}, {**EMBED, "output": "mean"}),
    "shuffled": pipeline(SOME, TOKENIZE, shuffle={"seed": 1}),
    "concat": pipeline(ENDED, pack={"length": 64}, provenance=True),
    "best_fit": pipeline(SOME, ENDED, pack={"length": 64, "mode": "best_fit"}, shuffle={"seed": 2}),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setenv("ROCPIPE_BATCH_BYTES", "8KiB")


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("name", JOBS)
def test_the_rows_and_counts_are_a_run_s(corpus, name, threads):
    job = JOBS[name]
    stream = rocpipe.stream({**job, "output": {k: v for k, v in job["output"].items() if k != "path"}}, threads=threads)
    assert stream.report is None
    table = collect(stream)
    table.validate(full=True)
    assert [path.name for path in Path().iterdir()] == ["in"] and list(stream) == []
    report = rocpipe.run(job)
    assert len(table) > 0 and table == written()
    assert all(stream.report[key] == report[key] for key in ["rows_in", "rows_out", "rows_dropped", "tokens"])


def test_other_types_and_conversations_pass_through():
    tokenizer = str(SAMPLE / "chat-model")
    chat = {"op": "chat", "input": "messages", "output": "ids", "tools": "tools", "tokenizer": tokenizer}
    columns = {
        "kind": pa.array(["a", None, "b"]).dictionary_encode(),
        "vector": pa.array([[1.0, 2], [5, 6], [3, 4]], pa.list_(pa.float32(), 2)),
        "long": pa.array(["x", None, ""], pa.large_string()),
        "meta": [{"when": None, "tags": ["a"]}, None, {"when": 3, "tags": []}],
        "bytes": [b"\xff", None, b""],
    }
    pq.write_table(pa.table(columns), "types.parquet")
    for number, (path, stages) in enumerate([("types.parquet", []), (SAMPLE / "chat.jsonl", [chat])]):
        job = {"input": {"path": path}, "stage": stages}
        rocpipe.run(job, output=f"out-{number}")
        found, expected = collect(rocpipe.stream(job)), written(f"out-{number}/data")
        assert found.schema.types == expected.schema.types and found.to_pylist() == expected.to_pylist()


def test_shards_are_those_of_a_run_and_make_up_the_whole(corpus):
    shards = [collect(rocpipe.stream(pipeline(), shard=(index, 3))) for index in range(3)]
    assert pa.concat_tables(shards).sort_by("id") == corpus
    index = max(range(3), key=lambda index: len(shards[index]))
    rocpipe.run(pipeline(), shard=f"{index}/3")
    assert shards[index] == written() != corpus


def test_each_split_can_be_streamed(corpus):
    job = pipeline(TOKENIZE, split={"validation": 0.2})
    rocpipe.run(job)
    assert collect(rocpipe.stream(job)) == written("out/data/train")
    assert collect(rocpipe.stream(job, split="validation")) == written("out/data/validation")
    with pytest.raises(rocpipe.PipelineError, match="the splits are train, validation"):
        rocpipe.stream(job, split="test")


@pytest.mark.parametrize(
    "job",
    [
        pipeline({"op": "dedup", "input": "text"}),
        pipeline(shuffle={"seed": 1, "scope": "global"}),
        pipeline(ENDED, shuffle={"seed": 1, "scope": "global"}, mix={"tokens": 1000}),
        pipeline(ENDED, format="megatron"),
    ],
)
def test_what_needs_files_asks_for_an_output_path(corpus, job):
    with pytest.raises(rocpipe.PipelineError, match="Give it an output path"):
        rocpipe.stream(job)


def test_what_is_skipped_is_reported(corpus):
    Path("in/part-02.parquet").write_bytes(b"PAR1 no more")
    damaged = bytearray(Path("in/part-04.parquet").read_bytes())
    damaged[4:40] = bytes(36)
    Path("in/part-04.parquet").write_bytes(damaged)
    Path("in/part-06.jsonl").write_text('{"id": 6000000, "text": "a"}\n{"id"\n{"id": 6000001, "text": "b"}\n')
    with pytest.raises(rocpipe.RunError, match="part-02"):
        rocpipe.stream(pipeline())

    stream, ids = rocpipe.stream({"input": {"path": "in", "on_error": "skip"}}, threads=4), []
    with pytest.raises(rocpipe.RunError, match="2 files could not be read"), pytest.warns(match="line 2"):
        for batch in stream:
            ids += batch["id"].to_pylist()
    assert ids == [id for id in corpus["id"].to_pylist() if id // 10**6 not in (2, 4)] + [6000000, 6000001]
    assert sum(stream.report["rows_dropped"].values()) == 1 and stream.report["rows_out"] == len(ids)


def test_it_gives_the_warnings_of_a_run(corpus):
    Path("domains.txt").write_text("example.com\n")
    blocklist = {"op": "blocklist", "input": "text", "list": "domains.txt", "by": "domain"}
    job = pipeline(blocklist, split={"test": 0.5}, split_by="text")
    with pytest.warns(rocpipe.PipelineWarning) as of_run:
        rocpipe.run(job)
    with pytest.warns(rocpipe.PipelineWarning) as of_stream:
        collect(rocpipe.stream(job))
    warnings = [str(it.message) for it in of_stream]
    assert warnings == [str(it.message) for it in of_run]
    assert "found no host" in warnings[0] and "`split_by` is null" in warnings[1]


def test_an_input_that_is_rewritten_is_not_called_damaged(corpus):
    stream = rocpipe.stream(pipeline(), threads=1)
    Path("in/part-05.parquet").write_bytes(bytes(100_000))
    with pytest.raises(rocpipe.RunError, match="part-05.parquet: it changed"):
        collect(stream)


def test_the_reader_may_change_the_working_folder(corpus, monkeypatch):
    stream = rocpipe.stream({}, input="in", threads=1)
    monkeypatch.chdir("in")
    assert pa.table(stream) == corpus


def test_a_type_that_drifts_is_an_error_with_a_way_out():
    rows = [{"score": 1, "text": "x" * 200}] * 100_000 + [{"score": 0.5, "text": "y"}]
    Path("drift.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(rocpipe.RunError, match="Pin the type with `types`"):
        collect(rocpipe.stream({"input": {"path": "drift.jsonl"}}))
    pinned = collect(rocpipe.stream({"input": {"path": "drift.jsonl", "types": {"score": "float64"}}}))
    assert pinned["score"].to_pylist() == [row["score"] for row in rows]


def test_a_closed_stream_does_not_seem_to_have_ended_and_its_batches_stay_whole(corpus):
    with rocpipe.stream(pipeline()) as stream:
        first = next(stream)
    with pytest.raises(rocpipe.RunError, match="closed"):
        next(stream)
    assert pa.Table.from_batches([first]) == corpus.slice(0, len(first))


def test_a_slow_reader_holds_the_stream_to_its_memory(monkeypatch):
    monkeypatch.delenv("ROCPIPE_BATCH_BYTES")
    write_corpus(files=1, rows=100)
    texts = pa.table({"text": [f"{row:08}" * 2000 for row in range(2000)]})
    pq.write_table(texts, "in/part-00.parquet", row_group_size=100, use_dictionary=False)
    for copy in range(1, 24):
        shutil.copy("in/part-00.parquet", f"in/part-{copy:02}.parquet")
    done = script("""
        import re, time, pyarrow, rocpipe
        status = lambda field: int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
        before, rows = status("VmRSS"), 0
        for number, batch in enumerate(rocpipe.stream({"input": {"path": "in"}}, memory="128MiB", threads=4)):
            time.sleep(3 if number == 0 else 0.002)
            rows += len(batch)
        print(rows, status("VmHWM") - before)
    """)
    rows, mebibytes = map(float, done.stdout.split())
    assert rows == 48_000 and mebibytes < 128 * 1.1, "the rows are 732 MiB"
