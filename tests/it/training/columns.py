"""Columns of many types, and the columns of stages, through splits, mixes and global shuffles."""

import collections
import datetime
import decimal
import os
from pathlib import Path

import duckdb
import job
import manual
import pyarrow as pa
import pyarrow.parquet as pq
from expected import assert_output
from tokenizers import Tokenizer

SPLIT = {"validation": 0.2, "test": 0.1}


def assorted(file, rows=120):
    """Each file has its own categories, so that together they overflow keys of 8 bits."""
    category, day = pa.dictionary(pa.int8(), pa.string()), datetime.datetime(2020, 1, 1)
    columns = {
        "input_ids": (lambda n: list(range(n % 9)), pa.list_(pa.int32())),
        "gaps": (lambda n: [None if k == n % 7 else k / 4 for k in range(n % 5)], pa.large_list(pa.float32())),
        "days": (lambda n: [day + datetime.timedelta(k) for k in range(n % 3)], pa.list_(pa.timestamp("ms"))),
        "small": (lambda n: [n, None, -n], pa.list_(pa.int8())),
        "name": (lambda n: f"é{n % 40}" * (n % 3), pa.string()),
        "number": (lambda n: n % 50 - 25, pa.int16()),
        "score": (lambda n: (n % 50 - 25) / 3, pa.float64()),
        "flag": (lambda n: n % 2 == 0, pa.bool_()),
        "day": (lambda n: day.date() + datetime.timedelta(n % 50), pa.date32()),
        "time": (lambda n: day + datetime.timedelta(seconds=n % 50 / 4), pa.timestamp("us")),
        "price": (lambda n: decimal.Decimal(n % 50) / 4, pa.decimal128(9, 2)),
        "category": (lambda n: f"{file}{n}", category),
        "categories": (lambda n: [f"{file}{n}"] * (n % 3), pa.list_(category)),
        "meta": (
            lambda n: {"tag": f"{file}{n}", "n": [n, None]},
            pa.struct({"tag": category, "n": pa.list_(pa.int8())}),
        ),
        "pairs": (lambda n: [(f"k{k}", k) for k in range(n % 3)], pa.map_(pa.string(), pa.int64())),
        "matrix": (lambda n: [[n / 2, None], [], None], pa.large_list(pa.list_(pa.float32()))),
        "blob": (lambda n: bytes([n, 0, 255]) * (n % 20), pa.large_binary()),
        "nothing": (lambda n: None, pa.null()),
    }
    return {
        name: pa.array([None if (n + index) % 11 == 0 else value(n) for n in range(rows)], type)
        for index, (name, (value, type)) in enumerate(columns.items())
    }


def of_any_type():
    names = ["web/a.parquet", "web/b.parquet", "code/a.parquet"]
    documents = [document for name in names for document in job.write(name, assorted(name))]
    output = {"split": SPLIT, "provenance": True, "rejected": True, "mix": {"column": "input_ids", "tokens": 1000}}
    output["shuffle"] = job.GLOBAL | {"files": 1}
    report = job.run(job.inputs(web=1, code=2), [], output, env={"ROCPIPE_BATCH_BYTES": "4000"})
    assert_output(documents, output, report, job.places("out/data/train"))

    # Without a mix, nothing says that these lists are tokens.
    for document in documents:
        del document.columns["input_ids"]
    keys = ["name", "number", "score", "flag", "day", "time", "price", "category", "meta.tag"]
    for index, key in enumerate(keys):
        order = [{}, {"shuffle": {"seed": 1}}, {"shuffle": job.GLOBAL}][index % 3]
        output = order | {"split": SPLIT, "split_by": key, "columns": list(documents[0].columns)}
        report = job.run(job.inputs(web=None, code=None), [], output)
        query = f"SELECT filename, file_row_number, CAST({key} AS VARCHAR) FROM read_parquet({names})"
        texts = {(file, row): text for file, row, text in duckdb.execute(query).fetchall()}
        assert_output(documents, output, report, split_text=lambda document, texts=texts: texts[document.place])
        assert report["counters"]["rows_without_split_by"] == list(texts.values()).count(None) > 0


def of_stages():
    """A mix runs the stages in several passes. Its rows must be those of the same stages without it."""
    data = Path(os.environ["ROCPIPE_TEST_FILTER_DATA"])
    prose, mails = (pq.read_table(data / it)["text"].to_pylist() for it in ["prose.parquet", "mails.parquet"])
    prose, mails = [it[:1500] for it in prose[:150]], [it[:600] for it in mails[:100]]
    job.write("web/a.parquet", {"text": prose[:100] + [None, ""] + prose[:10], "url": [f"u{n}" for n in range(112)]})
    job.write("web/b.parquet", {"text": prose[80:] + [it + " The end." for it in prose[20:30]]})
    job.write("code/a.jsonl", {"content": mails + prose[:5] + mails[:5]})
    exact = {"op": "dedup", "input": "text", "method": "exact", "name": "exact"}
    near = {"op": "dedup", "input": "text", "flag": "duplicate", "cluster": "cluster"}
    c4 = {"op": "quality", "input": "text", "rules": ["c4"], "only": ["web"], "signals": "signals"}
    language = {"op": "fasttext", "input": "text", "output": "language", "model": str(data / "lid.176.ftz")}
    confident = {"op": "filter", "where": "language_score > 0.5", "only": ["code"]}
    upper = {"op": "compute", "output": "start", "expression": "upper(left(text, 20))"}
    tokenize, reference = job.tokenize(), Tokenizer.from_file(str(job.SAMPLES / "tokenizer.json"))
    for stages, columns, split_by in [
        ([exact, near, tokenize], ["cluster", "cluster_size", "duplicate"], "cluster"),
        ([c4, language, confident, upper, tokenize], ["signals", "language", "language_score", "start"], "start"),
        ([c4, near, language, tokenize, exact | {"only": ["code"]}, confident], ["url", "cluster"], "url"),
        ([language, upper, tokenize], ["language_score"], "start"),
    ]:
        sources, weighted = job.inputs(web=None, code=None), job.inputs(web=1, code=4)
        sources[1]["rename"] = weighted[1]["rename"] = {"content": "text"}
        columns = ["text", "input_ids", *columns]
        plain = job.run(sources, stages, {"columns": list({*columns, split_by}), "provenance": True})
        rows = [row for rows in job.read().values() for row in rows]
        documents = [manual.Document(row.pop("source_file"), row.pop("source_row"), row) for row in rows]
        assert all(it.ids == reference.encode(it.columns["text"] or "").ids for it in documents)
        if stages[0] is exact:
            # The first copy is that of the first table, although `code` comes first by name.
            assert [it.file for it in documents if it.columns["text"] == prose[0]] == ["web/a.parquet"]

        def split_text(document, key=split_by):
            return document.columns[key]

        mix = {"shuffle": job.GLOBAL, "split": SPLIT, "split_by": split_by, "mix": {"tokens": "70K"}}
        taken = None
        for output in [
            mix | {"columns": columns, "provenance": True, "rejected": True},
            mix | {"pack": {"length": 512, "mode": "best_fit"}},
        ]:
            report = job.run(weighted, stages, output, env={"ROCPIPE_BATCH_BYTES": "20000"})
            taken = taken or job.places("out/data/train")
            assert_output(documents, output, report, taken, split_text)
            assert report["rows_dropped"]["mix"] > 0 and report["counters"]["rows_repeated"] > 0
            for stage, unmixed in zip(report["stages"], plain["stages"], strict=True):
                fields = ["rows_in", "rows_dropped", "rows_flagged", "rows_unjudged", "rows_null"]
                assert [stage.get(it) for it in fields] == [unmixed.get(it) for it in fields], (stage, unmixed)
            available = collections.Counter()
            for document in documents:
                is_training = manual.split_of(document, SPLIT, split_text(document)) == "train"
                available[document.file.split("/")[0]] += len(document.ids) * is_training
            assert {it["name"]: it["tokens_available"] for it in report["mix"]} == available
        job.rocpipe("verify", "pipeline.toml")


job.main(globals())
