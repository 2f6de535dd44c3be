"""Turns a column of text or of ids into a model's input, and groups its rows by length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import normalizers

from .._native import ModelTokenizer


@dataclass
class Tokens:
    """The rows that have any tokens, longest first."""

    ids: np.ndarray
    rows: np.ndarray
    """Each one's index in the column."""
    starts: np.ndarray
    """Where each one is in `ids`."""
    lengths: np.ndarray
    rows_cut: int

    def groups(self, batch_tokens: int) -> Iterator[slice]:
        """Consecutive rows that have at most so many tokens once they are padded, or one row."""
        start = 0
        while start < len(self.rows):
            end = min(len(self.rows), start + max(1, batch_tokens // int(self.lengths[start])))
            yield slice(start, end)
            start = end


class Tokenizer:
    def __init__(self, theirs: Any, max_tokens: int | None, prefix: str, lowercases: bool, vocabulary: int) -> None:
        """`theirs` is the tokenizer of `transformers`, which only supplies the definition."""
        definition = getattr(theirs, "backend_tokenizer", None)
        if definition is None or theirs.truncation_side != "right":
            raise ValueError("the model's tokenizer must be one of `tokenizers` that cuts text at its end")
        definition.no_truncation()
        definition.no_padding()
        if lowercases:
            steps = [normalizers.Lowercase(), *filter(None, [definition.normalizer])]
            definition.normalizer = normalizers.Sequence(steps)
        self._ours = ModelTokenizer(definition.to_str(), max_tokens)
        self._max_tokens, self._prefix, self._vocabulary = max_tokens, prefix, vocabulary

    def __call__(self, column: pa.Array) -> Tokens:
        if pa.types.is_nested(column.type):
            if self._prefix:
                raise ValueError(f"the prefix {self._prefix!r} needs text; for ids that have it, set prefix to ''")
            lists, rows_cut = column.cast(pa.large_list(pa.int64())), 0
        else:
            texts = column.cast(pa.large_string())
            if self._prefix:
                prefix, separator = (pa.scalar(text, pa.large_string()) for text in (self._prefix, ""))
                texts = pc.binary_join_element_wise(prefix, texts, separator)
            lists, rows_cut = self._ours.encode(texts)

        flat = lists.flatten()
        ids = flat.fill_null(-1).to_numpy().copy()
        # On a GPU such an id would be a fault that ends the process's use of the card.
        if len(ids) and not 0 <= ids.min() <= ids.max() < self._vocabulary:
            raise ValueError(f"an id is null or outside the model's {self._vocabulary}; use the model's own tokenizer")
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        if self._max_tokens is not None:
            rows_cut += self._cut(ids, starts, lengths, self._max_tokens)
        rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        return Tokens(ids, rows, starts[rows], lengths[rows], rows_cut)

    def _cut(self, ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray, max_tokens: int) -> int:
        """A row that ends in the tokenizer's special tokens keeps them, as its text would have."""
        long, suffix = np.flatnonzero(lengths > max_tokens), self._ours.suffix
        places = starts[long, None] + np.arange(-len(suffix), 0)
        has_suffix = (ids[places + lengths[long, None]] == suffix).all(axis=1)
        ids[places[has_suffix] + max_tokens] = suffix
        lengths[long] = max_tokens
        return len(long)
