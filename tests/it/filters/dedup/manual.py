"""Runs the Python block of the manual on real text with planted near copies, and compares the program with it.

Usage: manual.py BINARY MANUAL TEXTS.parquet PATTERN
"""

import collections
import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import regex

BINARY, MANUAL, TEXTS, PATTERN = sys.argv[1:]
DEFAULTS = {"ngram": 5, "bands": 14, "band_size": 8, "seed": 1}
CASES = [
    {},
    {"ngram": 2, "bands": 5, "band_size": 11, "seed": 0},
    {"ngram": 13, "bands": 9, "band_size": 2, "seed": 2**63 - 1, "within": "group"},
    {"method": "exact", "within": "group"},
]
ANY, ALONE = r"[[\p{L}\p{M}\p{N}]--[\uFE0E\uFE0F\u20E3]]", r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"
WORD = regex.compile(f"[{ANY}&&{ALONE}]|[{ANY}--{ALONE}]+", regex.V1)

manual = {}
exec(Path(MANUAL).read_text().split("```python\n")[1].split("```")[0], manual)


def words_of(text):
    return ["".join(c.lower()[0] for c in word).replace("ς", "σ") for word in WORD.findall(text)]


def make_rows():
    """Each text has copies, and copies of those, that lack a few of its words."""
    draw = random.Random(1)
    column = (text for batch in pq.ParquetFile(TEXTS).iter_batches(columns=["text"]) for text in batch[0].to_pylist())
    real = (text[:700] for text in column if text and regex.search(PATTERN, text[:700]))
    texts = [None, None, "", "", "---", "---", "Two words", "two, WORDS!"]
    for _ in range(100):
        family = [next(real)]
        for _ in range(draw.randrange(5)):
            share = draw.choice([0, 0.01, 0.03, 0.06])
            family.append(WORD.sub(lambda word, share=share: word[0] * (draw.random() >= share), draw.choice(family)))
        texts += family
    draw.shuffle(texts)
    return [{"text": text, "group": draw.choice([None, 7, 7, 7])} for text in texts]


def keys_of(row, case):
    if (text := row["text"]) is None:
        return []
    settings = {key: case.get(key, default) for key, default in DEFAULTS.items()}
    is_exact = case.get("method") == "exact"
    keys = [manual["exact_key"](text)] if is_exact else manual["minhash_keys"](text, words_of(text), **settings)
    group = [0] * 4 if row.get(case.get("within")) is None else manual["exact_key"](str(row["group"]))
    return [tuple(value ^ mask for value, mask in zip(key, group, strict=False)) for key in keys]


def first_rows(keys):
    """For each row, the first of its cluster."""
    parents, owners = list(range(len(keys))), {}

    def root(row):
        return row if parents[row] == row else root(parents[row])

    for row, row_keys in enumerate(keys):
        for key in row_keys:
            first, second = sorted([root(row), root(owners.setdefault(key, row))])
            parents[second] = first
    return [root(row) for row in range(len(keys))]


def run(case, output, more_keys):
    stage = {"op": "dedup", "input": "text", "cluster": "cluster", **case, **more_keys}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in stage.items())
    Path("pipeline.toml").write_text(f"input.path = 'in.parquet'\noutput.path = '{output}'\n[[stage]]\n{lines}")
    subprocess.run([BINARY, "run", "pipeline.toml", "--device", "cpu"], check=True)
    written = pq.read_table(f"{output}/data").to_pylist()
    return [(row["text"], row["cluster"], row["cluster_size"]) for row in written]


rows = make_rows()
pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
for number, case in enumerate(CASES):
    keys = [keys_of(row, case) for row in rows]
    firsts = first_rows(keys)
    sizes = collections.Counter(firsts)
    assert 120 < len(sizes) < len(rows) - 20, (case, len(sizes), len(rows))
    expected = [(row["text"], f"in.parquet:{first}", sizes[first]) for row, first in zip(rows, firsts, strict=True)]
    assert run(case, f"flagged-{number}", {"flag": "duplicate"}) == expected, case
    assert run(case, f"out-{number}", {}) == [expected[first] for first in sorted(sizes)], case

    # The sign pass stores each key before its row's number.
    stored = next(Path(f"out-{number}/_rocpipe/passes/sign").glob("*.bin")).read_bytes()
    for row, row_keys in enumerate(keys):
        assert all(struct.pack(f"<{len(key) + 1}I", *key, row) in stored for key in row_keys), (case, rows[row])
