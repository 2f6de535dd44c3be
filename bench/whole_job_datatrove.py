#!/usr/bin/env python3
"""Run the pretraining recipe in rocpipe and in datatrove on the same text, and compare the documents that they keep.

    whole_job_datatrove.py ROCPIPE FILTER_DATA TOKENIZER.json [--json FILE]

Both get every core. datatrove has a task for each file, and its time leaves out starting Python and indexing the
benchmark. It does not pack or hold out a split. It also needs `fasteners`, `fasttext-numpy2-wheel`, and
`xxhash` before version 4.
"""

import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import fasttext
import numpy as np
import pyarrow.parquet as pq
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.base import PipelineStep
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.tokens import DocumentTokenizer, DocumentTokenizerMerger
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.lid import FastTextLID
from datatrove.utils.text import ngrams, simplify_text

from measure import Result
from whole_job import WholeJob, whole_job_arguments

STAGES = ["english", "quality", "dedup", "decontaminate"]
NGRAM = 13


class LocalModel(FastTextLID):
    """datatrove would download the larger `lid.176.bin`."""

    def __init__(self, path: Path) -> None:
        super().__init__(["en"])
        self.path, self.loaded = path, None

    @property
    def model(self) -> object:
        self.loaded = self.loaded or fasttext.load_model(str(self.path))
        return self.loaded


class Datatrove:
    def __init__(self, job: WholeJob) -> None:
        self.job, self.work = job, job.work / "datatrove"
        self.seconds: dict[str, float] = {}

    def folder(self, name: str) -> str:
        return str(self.work / name)

    def rejected(self, stage: str, number: int = 0) -> ParquetWriter:
        return ParquetWriter(self.folder(f"rejected/{stage}/{number}"), adapter=lambda _, row: {"id": row.id})

    def step(self, name: str, blocks: list[PipelineStep], tasks: int = 0) -> None:
        start, tasks = time.perf_counter(), tasks or len(self.job.files)
        logs = self.folder(f"logs/{name}")
        LocalPipelineExecutor(blocks, tasks, os.cpu_count(), logs, start_method="fork").run()
        self.seconds[name] = time.perf_counter() - start

    def filters(self) -> list[PipelineStep]:
        language = filters.LanguageFilter("en", exclusion_writer=self.rejected("english"))
        language.model = LocalModel(self.job.args.data / "lid.176.ftz")
        return [
            language,
            filters.GopherRepetitionFilter(exclusion_writer=self.rejected("quality", 0)),
            filters.GopherQualityFilter(exclusion_writer=self.rejected("quality", 1)),
            filters.C4QualityFilter(filter_no_terminal_punct=False, exclusion_writer=self.rejected("quality", 2)),
            filters.FineWebQualityFilter(exclusion_writer=self.rejected("quality", 3)),
        ]

    def decontaminate(self) -> PipelineStep:
        """datatrove's own indexer needs `lighteval`, so this writes the index."""
        config = NGramsDecontConfig(n_grams=NGRAM)
        block = NGramsDecontFilter(self.folder("index"), config, self.rejected("decontaminate"))
        items = pq.read_table(self.job.evals)["question"].to_pylist()
        words = (block.tokenizer.word_tokenize(simplify_text(item)) for item in items)
        hashes = {block.hash_func(" ".join(ngram)) for item in words for ngram in ngrams(item, NGRAM)}
        (self.work / "index").mkdir(parents=True)
        np.array(list(hashes), config.hash_config.np_descr).tofile(self.work / "index/evals.index.hashes")
        return block

    def run(self) -> None:
        folder, minhash, decontaminate = self.folder, dedup.MinhashConfig(), self.decontaminate()
        source = ParquetReader(str(self.job.files[0].parent))
        # The default adapter leaves out an id of 0.
        filtered = ParquetWriter(folder("filtered"), adapter=lambda _, row: {"id": row.id, "text": row.text})
        self.step("filters", [source, *self.filters(), filtered])
        self.step("sign", [ParquetReader(folder("filtered")), dedup.MinhashDedupSignature(folder("keys"), minhash)])
        self.step(
            "match", [dedup.MinhashDedupBuckets(folder("keys"), folder("pairs"), config=minhash)], minhash.num_buckets
        )
        self.step("cluster", [dedup.MinhashDedupCluster(folder("pairs"), folder("copies"), minhash)], 1)
        copies = dedup.MinhashDedupFilter(folder("copies"), self.rejected("dedup"))
        tokenize = DocumentTokenizer(folder("tokens"), str(self.job.args.tokenizer), eos_token="<|endoftext|>")
        self.step("tokenize", [ParquetReader(folder("filtered")), copies, decontaminate, tokenize])
        self.step("shuffle", [DocumentTokenizerMerger(folder("tokens"), folder("out"), "train", progress=False)], 1)

    def dropped(self) -> dict[int, str]:
        """The stage that dropped each id."""
        files = [(stage, file) for stage in STAGES for file in self.work.glob(f"rejected/{stage}/*/*")]
        return {int(id): stage for stage, file in files for id in pq.read_table(file)["id"].to_pylist()}


def dropped_by_rocpipe(out: Path) -> dict[int, str]:
    rows = [
        row for file in out.glob("_rejected/*") for row in pq.read_table(file, columns=["id", "reason"]).to_pylist()
    ]
    return {row["id"]: row["reason"].split(".")[0] for row in rows}


def compare(ours: dict[int, str], theirs: dict[int, str], families: dict[int, int]) -> Result:
    """A stage is compared on the rows that reach it in both. Each keeps its own choice of a family's copies."""
    figures: Result = {}
    reached = set(families)
    for stage in STAGES:
        drops = [{id for id, found in side.items() if found == stage} for side in (ours, theirs)]
        differing = len((drops[0] ^ drops[1]) & reached)
        figures[stage] = {"rocpipe": len(drops[0]), "datatrove": len(drops[1]), "of": len(reached), "differ": differing}
        reached -= drops[0] | drops[1]
    kept = [set(families) - set(side) for side in (ours, theirs)]
    by_family = [Counter(families[id] for id in ids) for ids in kept]
    figures["kept"] = {"rocpipe": len(kept[0]), "datatrove": len(kept[1]), "both": len(kept[0] & kept[1])}
    figures["kept"]["both_or_a_copy"] = (by_family[0] & by_family[1]).total()
    return figures


def main() -> None:
    args = whole_job_arguments(__doc__, files=2, rows_a_file=2000).parse_args()
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        job = WholeJob(args, Path(work))
        ours, theirs = job.time(job.files), Datatrove(job)
        theirs.run()
        rows = pq.read_table(job.files, columns=["id", "family"]).to_pydict()
        figures = compare(dropped_by_rocpipe(job.out), theirs.dropped(), dict(zip(*rows.values(), strict=True)))
    figures |= {"text_bytes": ours["text_bytes"], "rocpipe_s": ours["wall_s"], "datatrove_s": theirs.seconds}
    print(json.dumps(figures, indent=1))
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
