"""Every format under every kind of shuffle, row for row."""

import itertools
import json
import random
import string
from pathlib import Path

import job
import manual
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from expected import assert_output

SPLIT = {"validation": 0.1, "test": 0.25}
ORDERS = [{}, {"shuffle": {"seed": 0}}, {"shuffle": job.GLOBAL | {"seed": 2**63 - 1}}]
FORMATS = [
    {"columns": ["text", "input_ids"], "provenance": True},
    {"columns": ["input_ids"], "compression": "zstd", "rejected": True},
    {"format": "megatron", "rejected": True},
    {"pack": {"length": 24}, "provenance": True},
    {"pack": {"length": 24, "remainder": "drop"}, "compression": "lz4"},
    {"pack": {"length": 24, "remainder": "pad", "pad": 2}, "compression": "snappy"},
    {"pack": {"length": 24, "mode": "best_fit"}, "rejected": True},
    {"pack": {"length": 24, "mode": "best_fit", "remainder": "pad", "pad": 2}, "provenance": True},
]
MACHINES = [("1", 1 << 20), ("3", 500), ("2", 3000)]
FILES = {"web/a.parquet": 1100, "web/deep/é b.parquet": 150, "web/one.parquet": 1, "code/a.jsonl": 120}


def length(rng):
    return rng.choices([None, 0, 24, rng.randrange(24, 200), rng.randrange(1, 24)], [1, 1, 1, 2, 15])[0]


def letters(vocabulary):
    """Writes texts in which each letter is a token. The largest file overflows the window of `best_fit`."""
    rng, documents = random.Random(1), []
    ids = {letter: vocabulary - 1 - index * (vocabulary // 30) for index, letter in enumerate(string.ascii_lowercase)}
    Path("vocab.json").write_text(json.dumps({"vocab": ids | {"<pad>": 2}}))
    for name, rows in FILES.items():
        lengths = [length(rng) for _ in range(rows)]
        texts = [None if it is None else "".join(rng.choices(string.ascii_lowercase, k=it)) for it in lengths]
        documents += job.write(name, {"text": pa.array(texts, pa.string())})
    for columns in (document.columns for document in documents):
        columns["input_ids"] = None if columns["text"] is None else [ids[letter] for letter in columns["text"]]
    return documents


def compare(documents, stages, formats, **keys):
    """A mix takes the same documents in any format, so its copies are read from a plain output."""
    machines, weighted = itertools.cycle(MACHINES), job.inputs(web=1, code=1)
    mix = {"shuffle": job.GLOBAL, "split": SPLIT, "mix": {"tokens": 9000, "column": "input_ids"}}
    report = job.run(weighted, stages, mix | {"provenance": True, "columns": ["input_ids"]})
    taken = job.places("out/data/train")
    assert_output(documents, mix | {"provenance": True, "columns": ["input_ids"]}, report, taken)
    assert max(taken.values()) > 1
    for output, order in itertools.product(formats, [*ORDERS, *(it | {"split": SPLIT} for it in ORDERS), mix]):
        threads, batch_bytes = next(machines)
        sources, copies = (weighted, taken) if order is mix else (job.inputs(web=None, code=None), None)
        env = keys.get("env", {}) | {"ROCPIPE_BATCH_BYTES": str(batch_bytes)}
        # Nor does a global order depend on where a large input is cut into parts.
        if "scope" in order.get("shuffle", {}):
            env["ROCPIPE_PART_BYTES"] = str(20 * batch_bytes)
        report = job.run(sources, stages, output | order, "--threads", threads, **keys | {"env": env})
        assert_output(documents, output | order, report, copies)
        yield report


def of_tokenized_text(vocabulary):
    reports = list(compare(letters(int(vocabulary)), [job.tokenize("vocab.json")], FORMATS))
    assert reports[-1]["rows_dropped"].keys() == {"mix", "null", "empty"}


def on_the_double(environment):
    documents, stages, formats = letters(70_000), [job.tokenize("vocab.json")], [FORMATS[0], FORMATS[-1]]
    for report in compare(documents, stages, formats, device="hip", env=json.loads(environment)):
        assert report["stages"][0]["device"] != "cpu", report


def with_other_columns():
    """The second file has narrower types than the first."""
    names, rng, documents = ["input_ids", "labels", "mask", "kinds", "loss"], random.Random(2), []
    for file, rows, types, scales in [
        ("web/a.parquet", 900, ["int64", "int64", "int8", "uint32", "float64"], [10**7, 10**12, 1, 10**7, 0.1]),
        ("code/a.parquet", 200, ["uint16", "int32", "int8", "uint16", "float32"], [600, 600, -1, 600, 0.25]),
    ]:
        lengths, table = [length(rng) for _ in range(rows)], {}
        for name, type, scale in zip(names, types, scales, strict=True):
            lists = [None if it is None else [scale * rng.randrange(100) for _ in range(it)] for it in lengths]
            table[name] = pa.array(lists, pa.list_(pa.type_for_alias(type)))
        documents += job.write(file, table)
    carried = {"column": "input_ids", "with": names[1:], "too_long": "split"}
    formats = [
        output | {"pack": {"mode": "concat"} | output["pack"] | carried}
        for output in [FORMATS[3], FORMATS[5], FORMATS[7]]
    ]
    assert len(list(compare(documents, [], formats))) == 21


def beyond_memory():
    """One input, and the one data file, are larger than --memory."""
    ids = np.arange(20_000_000, dtype=np.int32)
    rows, length = 2000, 10_000
    Path("in").mkdir()
    table = pa.table({"input_ids": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * length, ids)})
    pq.write_table(table, "in/a.parquet", row_group_size=50, use_dictionary=False, compression="none")
    in_file = sorted(range(rows), key=lambda row: manual.key_in_file("a.parquet", row, 7))
    overall = sorted(range(rows), key=lambda row: manual.global_key("a.parquet", row, 0, 7))
    one_file, pack = job.GLOBAL | {"files": 1}, {"column": "input_ids", "length": length // 2, "mode": "best_fit"}
    for output, order, name, file in [
        ({"shuffle": {"seed": 7}, "pack": pack}, in_file, "a.parquet", "a"),
        ({"shuffle": one_file, "pack": pack}, overall, "part-00000", "part-00000"),
    ]:
        job.run({"path": "in"}, [], output, "--memory", "64MiB")
        halves = manual.shuffle_packed([2 * row + half for row in order for half in range(2)], name, 7)
        found = pq.read_table(f"out/data/{file}.parquet")["input_ids"].combine_chunks().flatten().to_numpy()
        assert np.array_equal(found, ids.reshape(2 * rows, -1)[halves].ravel()), output


def of_vectors_in_any_memory():
    """The files have several row groups. A later run makes one of them alone, and so has more memory for it."""
    rows, width = 6000, 1024
    values = np.arange(rows * width, dtype=np.float32)
    Path("in").mkdir()
    pq.write_table(pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, width)}), "in/a.parquet")
    output, flags = {"shuffle": job.GLOBAL | {"files": 2}}, ["--memory", "192MiB", "--threads", "2"]
    report = job.run({"path": "in"}, [], output, *flags)
    assert report["passes"][0]["bytes_written"] < 1.02 * values.nbytes
    files = sorted(Path("out/data").iterdir())
    order = sorted(range(rows), key=lambda row: manual.global_key("a.parquet", row, 0, 7))
    found = pq.read_table(files)["vector"].combine_chunks().flatten().to_numpy()
    assert np.array_equal(found, values.reshape(rows, width)[order].ravel())

    before = files[1].read_bytes()
    assert pq.read_metadata(files[1]).num_row_groups > 1
    files[1].unlink()
    assert job.run({"path": "in"}, [], output, "--memory", "1GiB", afresh=False)["files_done"] == 1
    assert files[1].read_bytes() == before


job.main(globals())
