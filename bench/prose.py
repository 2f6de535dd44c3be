"""Any number of distinct documents of English prose, made by seeded draws of real sentences."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

# With these a document has 5 KB on average, and the sizes have a long tail, as those of web pages do.
MEDIAN_SENTENCES = 17
SPREAD = 1.0
SENTENCES_PER_LINE = 4


def with_endings(sentences: list[str]) -> pa.Array:
    """Each sentence as it stands within a line, then as it ends a line, then as it ends a document."""
    return pa.array([sentence + end for end in (" ", "\n", "") for sentence in sentences])


def join(endings: pa.Array, picks: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The documents that `Prose.draw` describes. Together they must be under 2 GB."""
    _, offsets, text = endings.take(picks).buffers()
    offsets = np.frombuffer(offsets, np.int32)[np.concatenate([[0], ends])]
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), text)


class Prose:
    def __init__(self, sentences: list[str]) -> None:
        self.sentences, self.endings = sentences, with_endings(sentences)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Prose":
        found = (sentence for text in texts for sentence in re.split(r"(?<=[a-z][.!?])\s+(?=[A-Z])", text.strip()))
        return cls(sorted(set(found)))

    def draw(self, count: int, seed: int, min_sentences: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The documents' sentences as indices into `endings`, and where each document ends among them."""
        random = np.random.default_rng(seed)
        ends = np.cumsum(min_sentences + random.lognormal(np.log(MEDIAN_SENTENCES), SPREAD, count).astype(np.int64))
        ending = (random.random(ends[-1]) < 1 / SENTENCES_PER_LINE).astype(np.int64)
        ending[ends - 1] = 2
        return ending * len(self.sentences) + random.integers(len(self.sentences), size=ends[-1]), ends

    def documents(self, count: int, seed: int, min_sentences: int = 1) -> pa.Array:
        return join(self.endings, *self.draw(count, seed, min_sentences))
