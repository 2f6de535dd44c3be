"""Compares the `fasttext` op with the C++ library.

`prepare MODELS MEGABYTES CORPUS FILTER_DATA` writes in.parquet, the models and stages.toml. `compare` checks out/.
"""

import ctypes
import json
import random
import shutil
import sys
import tomllib
from pathlib import Path

import fasttext
import pyarrow as pa
import pyarrow.parquet as pq

AWKWARD = [
    "",
    " \n",
    "</s>",
    "the </s>",
    "der die </s> the of and",
    "x</s> the",
    "__label__en the",
    "the __label__? of",
]
AWKWARD += ["the\0of\vand\fto\rin\tis", "the\u00a0of\u2028and\x85to", "🙂", "é" * 300, "@2 the", "<", ">"]

# Each model's settings for training, and for quantizing if it is an .ftz file.
TRAINED = {
    "words": ({}, None),
    "bigrams": ({"wordNgrams": 2, "dim": 100, "labels": 2}, None),
    "characters": ({"minn": 1, "maxn": 5, "wordNgrams": 3, "dim": 70}, None),
    "tree": ({"loss": "hs", "minn": 2, "maxn": 4}, None),
    "one_vs_all": ({"loss": "ova", "wordNgrams": 2}, None),
    "sampled": ({"loss": "ns", "minn": 3, "maxn": 3}, None),
    "prefix": ({"label": "@", "wordNgrams": 2}, None),
    "no_end": ({}, None),
    "version_11": ({"minn": 2, "maxn": 4, "wordNgrams": 2}, None),
    "quantized": ({"wordNgrams": 2}, {"dsub": 4}),
    "pruned": ({"loss": "hs", "minn": 2, "maxn": 4, "wordNgrams": 2}, {"cutoff": 700, "qnorm": True, "dsub": 3}),
    "pruned_words": ({"loss": "ova"}, {"cutoff": 300, "dsub": 16}),
    "quantized_output": ({"labels": 300, "wordNgrams": 2}, {"cutoff": 600, "qnorm": True, "qout": True, "dsub": 4}),
}

# What training cannot make: the old version after the signature, and a dictionary that lacks the end of a line.
EDITS = {"version_11": (b"O/\x0c", b"O/\x0b"), "no_end": (b"</s>\0", b"<-s>\0")}


def read_corpus(folder):
    rows = next(pq.ParquetFile(Path(folder) / "part-0.parquet").iter_batches(3000)).to_pylist()
    return [(row["source"], row["text"]) for row in rows]


def train(name, corpus):
    settings, quantizing = TRAINED[name]
    settings = {"dim": 10, "bucket": 2000, "minCount": 2, "lr": 1.0, "epoch": 8, "thread": 1, "verbose": 0} | settings
    sources = sorted({source for source, _ in corpus})
    labels, prefix = settings.pop("labels", len(sources)), settings.get("label", "__label__")
    with open("train.txt", "w") as file:
        for row, (source, text) in enumerate(corpus[:1500]):
            label = (sources.index(source) if labels <= len(sources) else row) % labels
            print(f"{prefix}{label}", *text[:120].replace("__label__", "").replace("@", "").split(), file=file)
    model = fasttext.train_supervised("train.txt", **settings)
    if quantizing:
        model.quantize(**quantizing)
    model.save_model(name)
    if name in EDITS:
        before, _, after = Path(name).read_bytes().partition(EDITS[name][0])
        assert after, name
        Path(name).write_bytes(before + EDITS[name][1] + after)
    return model.labels[1].removeprefix("__label__")


def prepare(models, megabytes, corpus_folder, filter_data):
    corpus, rng = read_corpus(corpus_folder), random.Random(1)
    texts, left = list(AWKWARD), float(megabytes) * 1e6
    for _, text in corpus:
        # Whole documents, and short pieces, whose scores are less often near 1.
        start = rng.randrange(len(text))
        texts.append(text if len(text) < left / 20 and rng.random() < 0.5 else text[start : start + rng.randrange(200)])
        left -= len(texts[-1].encode())
        if left < 0:
            break
    pq.write_table(pa.table({"text": texts}), "in.parquet")

    if models == "languages":
        shutil.copy(Path(filter_data) / "lid.176.ftz", "lid")
        scored = {"lid": "de"}
    else:
        # On one thread the library initialises only part of its matrix. M_PERTURB makes glibc zero the rest.
        ctypes.CDLL(None).mallopt(-6, 0xFF)
        scored = {name: train(name, corpus) for name in TRAINED}
    with open("stages.toml", "w") as file:
        for name, label in scored.items():
            keys = f"[[stage]]\nop = 'fasttext'\ninput = 'text'\nmodel = '{name}'\n"
            print(f"{keys}output = '{name}'\n{keys}output = '{name}_one'\nlabel = {json.dumps(label)}", file=file)


def compare():
    rows = pq.read_table("out/data/in.parquet").to_pylist()
    assert len(rows) > 100
    for stage in tomllib.loads(Path("stages.toml").read_text())["stage"]:
        model, column = fasttext.load_model(stage["model"]), stage["output"]
        ties, errors = 0, []
        for row in rows:
            labels, scores = model.predict(row["text"].replace("\n", " "), k=-1)
            expected = {label.removeprefix("__label__"): score for label, score in zip(labels, scores, strict=True)}
            label, score = row[column], row[f"{column}_score"]
            if not expected:
                assert (label, score) == (None, None), (column, row)
                continue
            assert expected[label] >= scores[0] - 1e-5, (column, row, expected)
            ties += expected[label] < scores[0]
            # The tree's search leaves out the labels below 1e-5.
            errors.append(abs(score - min(1, expected.get(stage.get("label", label), 0))))
        errors.sort()
        # A model that had learned nothing would agree whatever its features were.
        spread = [row[f"{column}_score"] for row in rows if row[column]]
        assert "label" in stage or max(spread) - min(spread) > 0.05, column
        # A sigmoid comes from a table, so rounding can move a rare score by one step of it.
        steps = int(model.f.getArgs().loss.name in ("ova", "ns"))
        assert errors[-1 - steps] < 1e-3 and errors[-1] < 8e-3, (column, errors[-5:])
        print(f"{column}: {len(errors)} of {len(rows)} rows, {ties} near ties, largest error {errors[-1]:.1e}")


{"prepare": prepare, "compare": compare}[sys.argv[1]](*sys.argv[2:])
