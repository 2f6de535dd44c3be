"""Distinct English documents with planted copies, and the score of a deduplication against what was planted.

A family is an original and its copies, which lie anywhere in the corpus, before it or after. A row's `id` is its number
in the corpus. Its text follows from that number, so scoring reads no text from the files.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import Result
from prose import Prose, join, with_endings

COPIES = 0.3
EXACT_COPIES = 1 / 3
# Unrelated documents do share sentences. With these limits, one sentence is never most of a document.
MIN_SENTENCES = 8
SENTENCE_WORDS = range(8, 61)
# The defaults of `dedup`.
NGRAM, BANDS, BAND_SIZE = 5, 14, 8
SAMPLED_PAIRS = 3000
# Below this Jaccard similarity, not one pair of the whole corpus is expected to agree in a band.
UNRELATED = 0.02
# Clusters beyond these limits count as false without a look at their text.
EXAMINED_CLUSTERS, EXAMINED_FAMILIES = 1000, 10
GOLDEN_RATIO = (1 + 5**0.5) / 2


def shingles(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"[^\W_]+", text.lower())
    return set(zip(*(words[start:] for start in range(NGRAM)), strict=False))


def jaccard(one: set[tuple[str, ...]], other: set[tuple[str, ...]]) -> float:
    return len(one & other) / len(one | other)


def change_a_word(sentence: str, random: np.random.Generator) -> str:
    words = sentence.split(" ")
    words[random.integers(len(words))] = "indeed"
    return " ".join(words)


class Corpus:
    """Has `files` files, and one more that arrives later with new originals and with copies of any."""

    def __init__(self, speeches: Path, files: int, rows_a_file: int, share_of_copies: float = COPIES) -> None:
        self.files, self.rows_a_file, self.rows = files, rows_a_file, files * rows_a_file
        random = np.random.default_rng(1)
        sentences = Prose.of(pq.read_table(speeches)["text"].to_pylist()).sentences
        prose = Prose([sentence for sentence in sentences if len(sentence.split()) in SENTENCE_WORDS])
        edited = with_endings([change_a_word(sentence, random) for sentence in prose.sentences])
        self.endings = pa.concat_arrays([prose.endings, edited])

        families, is_near, originals = [], [], 0
        for rows in (self.rows, rows_a_file):
            copies = round(rows * share_of_copies)
            new = np.arange(originals, originals + rows - copies)
            originals += len(new)
            # Squaring gives the sizes of families a long tail: most have one copy or none, and a few have hundreds.
            copied = (random.random(copies) ** 2 * originals).astype(np.int64)
            order = random.permutation(rows)
            families.append(np.concatenate([new, copied])[order])
            is_near.append(order >= len(new) + round(copies * EXACT_COPIES))
        self.family, self.is_near = np.concatenate(families), np.concatenate(is_near)
        # The share of a row's sentences that have a word changed. With all of them, the similarity is about 0.7.
        self.edit_rate = random.random(len(self.family)) ** 2 * self.is_near
        self.picks, ends = prose.draw(originals, seed=2, min_sentences=MIN_SENTENCES)
        self.bounds = np.concatenate([[0], ends])

    def texts(self, ids: np.ndarray) -> pa.Array:
        starts = self.bounds[self.family[ids]]
        lengths = self.bounds[self.family[ids] + 1] - starts
        ends = np.cumsum(lengths)
        places = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
        # Multiples of the golden ratio spread a row's edits evenly, and differently in each row.
        is_edited = (places + np.repeat(ids, lengths)) * GOLDEN_RATIO % 1 < np.repeat(self.edit_rate[ids], lengths)
        picks = self.picks[places + np.repeat(starts, lengths)] + is_edited * (len(self.endings) // 2)
        # A near copy ends with its own number, so that it equals no other row.
        footers = pc.if_else(self.is_near[ids], pc.binary_join_element_wise("\n", pa.array(ids).cast("str"), ""), "")
        return pc.binary_join_element_wise(join(self.endings, picks, ends), footers, "")

    def write(self, file: int, folder: Path) -> int:
        """Returns the bytes of its text."""
        ids = np.arange(self.rows_a_file) + file * self.rows_a_file
        table = pa.table({"id": ids, "family": self.family[ids], "text": self.texts(ids)})
        pq.write_table(table, self.path(file, folder), row_group_size=1000, use_dictionary=False)
        return int(pc.sum(pc.binary_length(table["text"])).as_py())

    def write_all(self, folder: Path) -> list[int]:
        """Leaves out the file that arrives later."""
        folder.mkdir(parents=True)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return list(pool.map(lambda file: self.write(file, folder), range(self.files)))

    @staticmethod
    def path(file: int, folder: Path) -> Path:
        return folder / f"part-{file:04}.parquet"

    def first_of_equal(self, rows: int) -> np.ndarray:
        """The ids that exact deduplication of the first `rows` rows must keep."""
        unedited = np.flatnonzero(~self.is_near[:rows])
        _, first = np.unique(self.family[unedited], return_index=True)
        return np.sort(np.concatenate([unedited[first], np.flatnonzero(self.is_near[:rows])]))

    def recall(self, kept: np.ndarray) -> Result:
        """The share of copies that are gone, and for a sample of pairs, that share beside the predicted one.

        The sample is of families that are an original and one near copy, since in a larger one chains join rows too.
        """
        family = self.family[: self.rows]
        sizes = np.bincount(family)
        survivors = np.bincount(family[kept], minlength=len(sizes))
        near_copies = np.bincount(family[self.is_near[: self.rows]], minlength=len(sizes))
        pairs = np.flatnonzero((sizes == 2) & (near_copies == 1))
        sample = np.random.default_rng(3).permutation(pairs)[:SAMPLED_PAIRS]
        ids = np.flatnonzero(np.isin(family, sample))
        texts = self.texts(ids[np.argsort(family[ids])]).to_pylist()
        similarity = np.array([jaccard(*map(shingles, texts[row : row + 2])) for row in range(0, len(texts), 2)])
        chance = 1 - (1 - similarity**BAND_SIZE) ** BANDS
        return {
            "copies_removed": float(1 - np.maximum(survivors - 1, 0).sum() / (self.rows - len(sizes))),
            "families_lost": int((survivors == 0).sum()),
            "pairs": len(sample),
            "pairs_joined": float((survivors[sample] < 2).mean()),
            "pairs_predicted": float(chance.mean()),
            "standard_error": float((chance * (1 - chance)).sum() ** 0.5 / len(sample)),
            "similarity_deciles": np.quantile(similarity, np.linspace(0, 1, 11)).round(3).tolist(),
        }

    def false_matches(self, clusters: pa.Table) -> Result:
        """Counts the values of `cluster` that cover several families, apart from those that drew the same sentences."""
        rows = clusters.append_column("family", pa.array(self.family[clusters["id"].to_numpy()]))
        families = rows.group_by(["cluster", "family"]).aggregate([("id", "min")])
        members = families.group_by("cluster").aggregate([("id_min", "list")])["id_min_list"]
        mixed = members.filter(pc.greater(pc.list_value_length(members), 1))
        by_chance = sum(
            len(ids) <= EXAMINED_FAMILIES and self.each_resembles_another(np.array(ids))
            for ids in mixed[:EXAMINED_CLUSTERS].to_pylist()
        )
        return {"false_clusters": len(mixed) - by_chance, "clusters_alike_by_chance": by_chance}

    def each_resembles_another(self, ids: np.ndarray) -> bool:
        sets = [shingles(text) for text in self.texts(ids).to_pylist()]
        return all(any(other is not one and jaccard(one, other) >= UNRELATED for other in sets) for one in sets)
