"""The shares, copies and order of mixes of real text, some of whose documents have 40,000 tokens."""

import collections
import math
import os
import re
from pathlib import Path

import job
import manual
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer

GPT2 = Path(os.environ["ROCPIPE_TEST_TOKENIZERS"]) / "gpt2.json"
WEIGHTS = {"speeches": 5, "prose": 3, "mails": 2}
SPLIT = {"validation": 0.05}


def corpus():
    """Writes each input's text, ids and their number. A million tokens need less than an epoch of all but `mails`."""
    tokenizer, documents = Tokenizer.from_file(str(GPT2)), []
    for name, step in {"speeches": 3, "prose": 14, "mails": 40}.items():
        texts = pq.read_table(f"{os.environ['ROCPIPE_TEST_FILTER_DATA']}/{name}.parquet")["text"].to_pylist()[::step]
        for file in range(3):
            ids = [it.ids for it in tokenizer.encode_batch_fast(texts[file::3])]
            columns = {"text": texts[file::3], "input_ids": pa.array(ids, pa.list_(pa.int32()))}
            documents += job.write(f"{name}/{file}.parquet", columns | {"token_count": list(map(len, ids))})
    return documents


def assert_mix(documents, weights, output, report):
    """Returns the copies of each training document."""
    seed, fractions = output["shuffle"]["seed"], output.get("split", {})
    training = [it for it in documents if manual.split_of(it, fractions) == "train"]
    copies, by_input = job.places("out/data/train" if fractions else "out/data"), collections.defaultdict(list)
    for document in sorted(training, key=lambda it: manual.sampling_key(it, seed)):
        by_input[document.file.split("/")[0] if len(weights) > 1 else ""].append(document)
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    available = {name: sum(len(it.ids) for it in members) for name, members in by_input.items()}
    total = output["mix"].get("tokens") or min(available[name] / share for name, share in shares.items() if share)
    taken = {name: sum(len(it.ids) * copies[it.place] for it in members) for name, members in by_input.items()}

    assert abs(sum(taken.values()) / total - 1) <= 0.01, (output, taken)
    assert report["mix"] == job.manifest()["mix"] and [it["name"] for it in report["mix"]] == list(weights)
    for figures, (name, share) in zip(report["mix"], shares.items(), strict=True):
        assert abs(taken[name] / sum(taken.values()) - share) <= 0.005, (output, taken)
        assert (figures["tokens_available"], figures["tokens_taken"]) == (available[name], taken[name]), figures
        assert abs(figures["tokens_wanted"] - share * total) <= 0.5001, figures
        assert math.isclose(figures["weight"], share, rel_tol=1e-8), figures
        assert math.isclose(figures["epochs"], taken[name] / available[name], rel_tol=1e-8), figures
        # Documents are taken by increasing key, but for the few that close the gap.
        epochs, room = divmod(figures["tokens_wanted"], available[name])
        exceptions = 0
        for document in by_input[name]:
            room -= len(document.ids)
            assert copies[document.place] - epochs in (0, 1), (output, document.place)
            exceptions += copies[document.place] != epochs + (room >= 0)
        assert exceptions <= 25, (output, name, exceptions)
    assert report["rows_dropped"].get("mix", 0) == sum(copies[it.place] == 0 for it in training)
    assert report["counters"].get("rows_repeated", 0) == copies.total() - len(copies)
    return copies


def mix(documents, weights, keys, seed=1, stages=(), **output):
    sources = job.inputs(**weights) if len(weights) > 1 else {"path": "*/?.parquet"}
    output |= {"mix": keys, "shuffle": job.GLOBAL | {"seed": seed}, "provenance": True, "columns": ["token_count"]}
    return assert_mix(documents, weights, output, job.run(sources, list(stages), output))


def shares_and_totals():
    documents, counts = corpus(), {"column": "token_count"}
    million = counts | {"tokens": 1_000_000}
    by_seed = [mix(documents, WEIGHTS, million, seed, split=SPLIT) for seed in range(8)]
    assert len({frozenset(copies.items()) for copies in by_seed}) == 8 and max(by_seed[1].values()) > 1
    assert mix(documents, WEIGHTS, million | {"column": "input_ids"}, split=SPLIT) == by_seed[1]
    assert max(mix(documents, WEIGHTS, counts).values()) == 1
    assert max(mix(documents, {"": 1}, counts | {"tokens": 500_000}).values()) == 1
    assert set(mix(documents, {"": 1}, counts | {"tokens": 3_000_000}).values()) == {2, 3}
    for keys in counts, million:
        assert not any("mails" in file for file, _ in mix(documents, WEIGHTS | {"mails": 0}, keys, split=SPLIT))
        assert any("mails" in file for file, _ in job.places("out/data/validation"))

    # A stage's tokens give the same mix, and their output can be mixed again.
    texts = [it | {"rename": {"input_ids": "unused"}} for it in job.inputs(**WEIGHTS)]
    output = {"mix": {"tokens": "1M"}, "shuffle": job.GLOBAL | {"seed": 1}, "split": SPLIT, "provenance": True}
    report = job.run(texts, [job.tokenize(GPT2)], output | {"columns": ["input_ids"], "path": "first"})
    assert job.places("first/data/train") == by_seed[1]
    files, ids = job.read("first/data/train"), {it.place: it.ids for it in documents}
    assert all(row["input_ids"] == ids[row["source_file"], row["source_row"]] for it in files.values() for row in it)
    first = [manual.Document(f"{name}.parquet", *row) for name, rows in files.items() for row in enumerate(rows)]
    output = {"mix": {"column": "input_ids", "tokens": 400_000}, "shuffle": job.GLOBAL, "provenance": True}
    again = job.run({"path": "first"}, [], output | {"columns": ["input_ids"]})
    assert_mix(first, {"": 1}, output, again)
    assert again["tokens"] == again["mix"][0]["tokens_taken"]
    assert again["mix"][0]["tokens_available"] == report["splits"]["train"]["tokens"]


def too_many_epochs():
    for name, rows in {"web": 997, "code": 101, "books": 53}.items():
        job.write(f"{name}/a.parquet", {"token_count": [n % 17 + 1 for n in range(rows)]})
    sources = job.inputs(web=0.3, code=0.3, books=0.1)
    for limit in {}, {"max_epochs": 0.35}:
        keys = limit | {"column": "token_count", "tokens": 20_000}
        for advice in "tokens", "max_epochs":
            error = job.start(sources, [], {"shuffle": job.GLOBAL, "mix": keys}, code=2).stderr
            assert "input `code` has 901 tokens, and its share is 8,571: 9.51 epochs" in error, error
            assert not job.read()
            value = re.search(f"`{advice} = ([0-9.]+)`", error.split("Under")[1])[1]
            followed = keys | {advice: float(value) if "." in value else int(value)}
            report = job.run(sources, [], {"shuffle": job.GLOBAL, "mix": followed}, afresh=False)
            assert report["passes"][0]["tasks_done"] == 0, "the counts are kept"
            assert abs(report["mix"][1]["epochs"] - followed.get("max_epochs", 4)) < 0.02, report["mix"]


def chi_square(table):
    """In standard deviations from what independent rows and columns give."""
    rows, columns = [sum(row) for row in table], [sum(column) for column in zip(*table, strict=True)]
    expected = [[row * column / sum(rows) for column in columns] for row in rows]
    cells = zip(sum(table, []), sum(expected, []), strict=True)
    freedom = (len(rows) - 1) * (len(columns) - 1)
    return (sum((found - wanted) ** 2 / wanted for found, wanted in cells) - freedom) / math.sqrt(2 * freedom)


def by_tenth(values, kinds):
    counts = collections.Counter((value, 10 * index // len(values)) for index, value in enumerate(values))
    return [[counts[kind, tenth] for tenth in range(10)] for kind in kinds]


def uniformity():
    for name in "web", "code":
        for file in range(4):
            job.write(f"{name}/{file}.parquet", {"token_count": [1] * 2000})
    output = {"shuffle": job.GLOBAL | {"files": 16}, "provenance": True, "split": {"test": 0.2}}
    job.run(job.inputs(web=1, code=4), [], output | {"mix": {"column": "token_count", "tokens": 16_000}})
    files = job.read("out/data/train")
    assert all(abs(len(rows) - 1000) < 4 * math.sqrt(1000) for rows in files.values())
    assert len(job.read("out/data/test")) == 3
    order = [(row["source_file"], row["source_row"]) for rows in files.values() for row in rows]
    assert abs(chi_square(by_tenth([file for file, _ in order], {file for file, _ in order}))) < 4
    # `code` has two epochs. The place of one copy says nothing about the other's, nor does the row's number.
    positions = collections.defaultdict(list)
    for position, place in enumerate(order):
        positions[place].append(10 * position // len(order))
    pairs = collections.Counter(tuple(it[:: (-1) ** row]) for (_, row), it in positions.items() if len(it) == 2)
    assert pairs.total() > 6000 and abs(chi_square([[pairs[a, b] for b in range(10)] for a in range(10)])) < 4
    assert abs(chi_square(by_tenth([row // 200 for file, row in order if "web" in file], range(10)))) < 4


def evenness_of_best_fit():
    """The pieces of long documents are spread over a file, and so are the rows of many short ones."""
    texts = pq.read_table(f"{os.environ['ROCPIPE_TEST_FILTER_DATA']}/prose.parquet")["text"].to_pylist()[:1500]
    job.write("in/a.parquet", {"input_ids": [[1] * (len(text) // 4) for text in texts]})
    pack = {"column": "input_ids", "length": 2048, "mode": "best_fit"}
    for order in {}, {"shuffle": {"seed": 1}}, {"shuffle": job.GLOBAL | {"files": 1}}:
        job.run({"path": "in"}, [], order | {"pack": pack})
        (rows,) = job.read(columns=["seq_lengths"]).values()
        deviation = chi_square(by_tenth([min(len(row["seq_lengths"]), 3) for row in rows], [1, 2, 3]))
        assert (deviation < 4) == bool(order), (order, deviation)


job.main(globals())
