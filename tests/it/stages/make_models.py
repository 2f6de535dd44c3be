"""Saves small Model2Vec models, a text column, and what the package makes of it. Prints the models' names."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from model2vec import StaticModel
from tokenizers import Tokenizer

TEXTS = [
    "",
    "A short sentence.",
    "Unknown \U0001f9ec\U000e0041 letters, and [CLS] or <|endoftext|> spelled out",
    "\U0001f9ec",
    "a b " * 200,
    "internationalization characteristically " * 40,
    "\U0001f9ec " * 30 + "words after many unknown tokens " * 9,
    "électroencéphalogramme    naïve 東京 " * 30,
    " " * 500 + "words beyond the cut",
    "\U0001f9ec " * 5 + "words after a few unknown tokens " * 9,
]
# The tokenizer, the element type, the rows of the table if ids are mapped to them, and the model's settings.
MODELS = {
    "wordpiece": ("bert", np.float32, None, {"normalize": True, "max_length": 20}),
    "uncut": ("bert", np.float32, None, {"max_length": None}),
    "mapped": ("gpt2", np.float32, 50, {"max_length": 33}),
    "unigram": ("t5", np.int8, None, {"normalize": True, "max_length": 20}),
}

random = np.random.default_rng(1)
expected = {}
for name, (vocabulary, dtype, rows, settings) in MODELS.items():
    tokenizer = Tokenizer.from_file(str(Path(sys.argv[1]) / f"{vocabulary}.json"))
    size = tokenizer.get_vocab_size()
    table = (random.uniform(-1, 1, (rows or size, 5)) * (100 if dtype == np.int8 else 1)).astype(dtype)
    if rows:
        settings |= {"token_mapping": random.integers(rows, size=size), "weights": random.random(size)}
    StaticModel(table, tokenizer, **settings).save_pretrained(name)
    expected[name] = StaticModel.from_pretrained(name).encode(TEXTS).tolist()
    print(name)
pq.write_table(pa.table({"text": TEXTS}), "in.parquet")
pq.write_table(pa.table(expected), "expected.parquet")
