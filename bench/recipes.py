#!/usr/bin/env python3
"""Measure how well the recipes in pipelines/ do on real text, and print the figures of docs/recipes.md as JSON.

    recipes.py ROCPIPE CORPUS FILTER_DATA [--only RECIPE]

CORPUS is from make_corpus.py, and FILTER_DATA from make_filter_data.py. Each recipe's own stages run in the binary,
with a real model in place of the sample's. Whatever is fitted is fitted on documents that are not scored.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from prose import Prose

PIPELINES = Path(__file__).resolve().parent.parent / "pipelines"
MODEL = "hf://sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
WINDOW = 64
MANUALS = ["en/linux", "en/perl", "en/postgres", "en/python"]
TRANSLATED_MANUALS = [f"multi/man-{code}" for code in ("de", "es", "fr", "ja", "pl", "ru", "uk", "zh")]
# The spliced recipe's method and settings were chosen on the first two parts alone.
FITTED_PARTS, SCORED_PARTS = (0, 1), (2, 3)

Stage = dict[str, Any]
Figures = dict[str, Any]


def recipe(name: str, **changes: Stage) -> list[Stage]:
    """A recipe's stages with the real model, and with further `changes` to the keys of each op."""
    model = {
        "tokenize": {"tokenizer": f"{MODEL}/tokenizer.json"},
        "embed": {"table": f"{MODEL}/model.safetensors", "prefix": "embeddings.word_embeddings"},
    }
    stages = tomllib.loads((PIPELINES / f"{name}.toml").read_text())["stage"]
    # The figures need the score of every row, so nothing is filtered.
    return [s | model.get(s["op"], {}) | changes.get(s["op"], {}) for s in stages if s["op"] != "filter"]


def auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores higher than a negative. A tie counts as half."""
    return float(np.sign(positives[:, None] - negatives).mean() + 1) / 2


def detection(positives: np.ndarray, negatives: np.ndarray) -> Figures:
    """The AUC, and the share of positives above the threshold that 5% of negatives exceed."""
    threshold = float(np.quantile(negatives, 0.95))
    return {
        "positives": len(positives),
        "negatives": len(negatives),
        "auc": auc(positives, negatives),
        "threshold": threshold,
        "found": float((positives > threshold).mean()),
    }


def flat(column: pa.ChunkedArray) -> np.ndarray:
    """All the numbers in a column of lists."""
    array = column.combine_chunks()
    while pa.types.is_nested(array.type):
        array = array.flatten()
    return np.asarray(array)


def splice(pages: list[str], share: float) -> tuple[list[str], list[str], list[str]]:
    """Whole pages, and the starts and ends of as many spliced ones. A start is this `share` of its page.

    Each three pages of about one length give one whole page and one spliced, so length cannot tell the two apart.
    """
    rng, by_length = random.Random(0), sorted(pages, key=len)
    whole, first, second = zip(*(rng.sample(by_length[i : i + 3], 3) for i in range(0, len(pages) - 2, 3)), strict=True)
    return list(whole), [p[: int(share * len(p))] for p in first], [p[int(share * len(p)) :] for p in second]


@dataclass
class Bench:
    rocpipe: Path
    corpus: Path
    filter_data: Path
    scratch: Path

    def run(self, stages: list[Stage], outputs: list[str], **columns: Any) -> pa.Table:
        pq.write_table(pa.table(columns), self.scratch / "in.parquet")
        lines = ["input.path = 'in.parquet'", "output.path = 'out'", f"output.columns = {outputs}"]
        for stage in stages:
            lines += ["[[stage]]", *(f"{key} = {json.dumps(value)}" for key, value in stage.items())]
        (self.scratch / "pipeline.toml").write_text("\n".join(lines))
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        command = [str(self.rocpipe), "run", "pipeline.toml", "--json"]
        subprocess.run(command, cwd=self.scratch, stdout=subprocess.DEVNULL, check=True)
        return pq.read_table(self.scratch / "out/data/in.parquet")

    def vectors(self, stages: list[Stage], texts: list[str]) -> np.ndarray:
        """The vectors that the last of the stages makes."""
        output = stages[-1]["output"]
        return flat(self.run(stages, [output], text=texts)[output]).reshape(-1, WIDTH)

    def save_layer(self, name: str, weight: np.ndarray, bias: np.ndarray) -> Stage:
        """Saves a linear layer, and returns the key of a `gemm` stage that names it."""
        save_file({"weight": np.ascontiguousarray(weight), "bias": bias}, self.scratch / name)
        return {"weights": name}

    def pages(self, parts: tuple[int, ...], sources: list[str]) -> list[str]:
        """The documents of these sources that have 3,000 to 20,000 characters."""
        files = [self.corpus / f"part-{part}.parquet" for part in parts]
        texts = pq.read_table(files, filters=[("source", "in", sources)])["text"].to_pylist()
        return [text for text in texts if 3000 <= len(text) <= 20000]

    @cached_property
    def windows(self) -> np.ndarray:
        stages = recipe("spliced-documents", embed={"window": WINDOW})[:2]
        return self.vectors(stages, self.pages(FITTED_PARTS, MANUALS)[:500]).astype(np.float64)

    @cached_property
    def whitening(self) -> Stage:
        variances, axes = np.linalg.eigh(np.cov(self.windows.T))
        weight = (axes / np.sqrt(variances + 0.01 * variances.mean())).T
        return self.save_layer("whitening.safetensors", weight, -weight @ self.windows.mean(axis=0))

    def spliced_documents(self) -> Figures:
        stages = recipe("spliced-documents", embed={"window": WINDOW}, gemm=self.whitening)
        tokenize, embed, gemm, sheaf = stages
        centring = self.save_layer("centring.safetensors", np.eye(WIDTH), -self.windows.mean(axis=0))
        # Each of these leaves out one part of the recipe.
        simpler = [
            gemm | centring | {"output": "centred"},
            sheaf | {"output": "only_centred", "sections": ["centred"]},
            sheaf | {"output": "not_whitened", "sections": [embed["output"]]},
            {"op": "sheaf", "output": "neighbours", "sections": sheaf["sections"], "metric": sheaf["metric"]},
        ]
        count_start = tokenize | {"input": "start", "output": "start_ids", "count": "join"}

        def score(pages: list[str], share: float, others: list[Stage]) -> Figures:
            whole, starts, ends = splice(pages, share)
            texts = whole + [start + "\n" + end for start, end in zip(starts, ends, strict=True)]
            names = [stage["output"] for stage in others if stage["op"] == "sheaf"]
            outputs = ["join", "jump_worst", "jump_max", *(f"{name}_max" for name in names)]
            rows = self.run([*stages, *others, count_start], outputs, text=texts, start=[""] * len(whole) + starts)
            spliced, unspliced = rows.slice(len(whole)), rows.slice(0, len(whole))
            scores = {name: (flat(spliced[name]), flat(unspliced[name])) for name in outputs}
            cut = (scores["jump_worst"][0] + sheaf["min_sections"]) * WINDOW
            lengths = np.array([len(text) for text in texts])
            return detection(*scores["jump_max"]) | {
                "cut_within_a_window": float((abs(cut - scores["join"][0]) <= WINDOW).mean()),
                "auc_of_length": auc(lengths[len(whole) :], lengths[: len(whole)]),
                **{f"auc_{name}": auc(*scores[f"{name}_max"]) for name in names},
            }

        manuals = self.pages(SCORED_PARTS, MANUALS)
        return {
            "halves": score(manuals, 0.5, simpler),
            "halves_of_one_manual": score(self.pages(SCORED_PARTS, ["en/linux"]), 0.5, []),
            "last_tenth": score(manuals, 0.9, []),
        }

    def mismatched_pairs(self) -> Figures:
        """A page's opening stands for a caption, and the text after it for what that describes."""
        tokenize, embed, gemm, _ = recipe("spliced-documents", gemm=self.whitening)
        del embed["window"]
        pages = self.pages(SCORED_PARTS, MANUALS)
        openings = self.vectors([tokenize, embed, gemm], [page[:300] for page in pages])
        bodies = self.vectors([tokenize, embed, gemm], [page[300:3000] for page in pages])
        # The corpus is shuffled, so the next page is a random one.
        half = len(pages) // 2
        bodies = np.r_[bodies[:half], np.roll(bodies[half:], 1, axis=0)]
        stages = recipe("mismatched-pairs")
        rows = self.run(stages, ["mismatch_max"], caption_embedding=list(openings), image_embedding=list(bodies))
        scores = flat(rows["mismatch_max"])
        return detection(scores[half:], scores[:half])

    def quality_filter(self) -> Figures:
        """The head is fitted on the corpus's first sets of ham and spam, and scored on its other sets."""
        mails = pq.read_table(self.filter_data / "mails.parquet")
        is_fitted = np.array([name.startswith(("easy-ham-1/", "spam-1/")) for name in mails["id"].to_pylist()])
        fitted, scored = mails.filter(is_fitted), mails.filter(~is_fitted)
        vectors = self.vectors(recipe("quality-filter")[:2], fitted["text"].to_pylist())
        x = np.c_[vectors, np.ones(len(vectors))]
        head = np.linalg.solve(x.T @ x + 0.1 * np.eye(WIDTH + 1), x.T @ ~flat(fitted["is_spam"]))
        stages = recipe("quality-filter", gemm=self.save_layer("quality.safetensors", head[:-1], head[-1:]))
        quality, is_spam = flat(self.run(stages, ["quality"], text=scored["text"])["quality"]), flat(scored["is_spam"])
        return {
            "fitted": len(fitted),
            "spam": int(is_spam.sum()),
            "ham": int((~is_spam).sum()),
            "auc": auc(quality[~is_spam], quality[is_spam]),
            "spam_dropped": float((quality[is_spam] < 0.5).mean()),
            "ham_dropped": float((quality[~is_spam] < 0.5).mean()),
        }

    def topics(self) -> Figures:
        """A page's manual stands for its topic. Each topic has as many pages, so that guessing gets 1 in 4."""
        per_topic = 40

        def openings(parts: tuple[int, ...]) -> list[str]:
            return [page[:3000] for manual in MANUALS for page in self.pages(parts, [manual])[:per_topic]]

        stages = recipe("topics", nearest={"references": "topics.npy"})
        vectors = self.vectors(stages[:2], openings(FITTED_PARTS))
        np.save(self.scratch / "topics.npy", vectors.reshape(len(MANUALS), per_topic, WIDTH).mean(axis=1))
        found = flat(self.run(stages, ["topic"], text=openings(SCORED_PARTS))["topic"])
        return {"pages": len(found), "accuracy": float((found == np.arange(len(MANUALS)).repeat(per_topic)).mean())}

    def language_filter(self) -> Figures:
        """A page's language is that of its Debian package, although translations leave some passages in English."""
        stages = recipe("language-filter", fasttext={"model": str(self.filter_data.resolve() / "lid.176.ftz")})
        english, others = self.pages(SCORED_PARTS, MANUALS), self.pages(SCORED_PARTS, TRANSLATED_MANUALS)
        rows = self.run(stages, ["language", "language_score"], text=english + others)
        is_kept = (flat(rows["language"]) == "en") & (flat(rows["language_score"]) >= 0.65)
        return {
            "english": len(english),
            "others": len(others),
            "english_kept": float(is_kept[: len(english)].mean()),
            "others_kept": float(is_kept[len(english) :].mean()),
        }

    def decontaminate(self) -> Figures:
        """Sentences of speeches stand for the items. Some are pasted into pages, in capitals, a word a line."""
        speeches = pq.read_table(self.filter_data / "speeches.parquet")["text"].to_pylist()
        items = [sentence for sentence in Prose.of(speeches).sentences if len(sentence.split()) >= 13]
        pq.write_table(pa.table({"text": items}), self.scratch / "items.parquet")
        pages, pasted = self.pages(SCORED_PARTS, MANUALS), random.Random(0).sample(items, 200)
        for index, item in enumerate(pasted):
            pages[index] = "\n".join([pages[index][:1500], *item.upper().split(), pages[index][1500:]])
        stages = recipe("decontaminate", decontaminate={"against": "items.parquet", "ngram": 13, "flag": "match"})
        is_found = flat(self.run(stages, ["match"], text=pages)["match"].is_valid())
        return {
            "items": len(items),
            "pasted": len(pasted),
            "found": int(is_found[: len(pasted)].sum()),
            "clean": len(pages) - len(pasted),
            "clean_dropped": int(is_found[len(pasted) :].sum()),
        }


RECIPES = {
    "language-filter": Bench.language_filter,
    "decontaminate": Bench.decontaminate,
    "spliced-documents": Bench.spliced_documents,
    "mismatched-pairs": Bench.mismatched_pairs,
    "quality-filter": Bench.quality_filter,
    "topics": Bench.topics,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "filter_data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=RECIPES)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.rocpipe.resolve(), args.corpus, args.filter_data, Path(scratch))
        figures = {name: measure(bench) for name, measure in RECIPES.items() if args.only in (None, name)}
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
