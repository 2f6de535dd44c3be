"""Any number of distinct documents of English prose, made by seeded draws of real sentences."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

# With these a document has 5 KB on average, and the sizes have a long tail, as those of web pages do.
MEDIAN_SENTENCES = 17
SPREAD = 1.0
SENTENCES_PER_LINE = 4


class Prose:
    def __init__(self, texts: Iterable[str]) -> None:
        found = (sentence for text in texts for sentence in re.split(r"(?<=[a-z][.!?])\s+(?=[A-Z])", text.strip()))
        self.sentences = sorted(set(found))
        self.endings = pa.array([sentence + end for end in (" ", "\n", "") for sentence in self.sentences])

    def documents(self, count: int, seed: int) -> pa.Array:
        """Together they must be under 2 GB."""
        random = np.random.default_rng(seed)
        ends = np.cumsum(1 + random.lognormal(np.log(MEDIAN_SENTENCES), SPREAD, count).astype(np.int64))
        ending = (random.random(ends[-1]) < 1 / SENTENCES_PER_LINE).astype(np.int64)
        ending[ends - 1] = 2
        drawn = self.endings.take(ending * len(self.sentences) + random.integers(len(self.sentences), size=ends[-1]))
        _, offsets, text = drawn.buffers()
        offsets = np.frombuffer(offsets, np.int32)[np.concatenate([[0], ends])]
        return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), text)
