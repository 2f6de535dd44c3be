#!/usr/bin/env python3
"""Time deduplication and tokenizing as one job on 17 GB of English documents, of which 30% are planted copies.

    dedup.py ROCPIPE FILTER_DATA TOKENIZERS_DIR [--jobs NAME,...] [--json FILE]

Times are of the whole process, and rates count all the input's text. Each job is run again after one more file arrives.
FILTER_DATA is from make_filter_data.py. It needs about 25 GB in --work. The exit status is 1 if a check fails.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from dedup_corpus import Corpus
from filters import TOKENIZE
from headline import COLUMNS, remove, row
from jobs import EXACT, MINHASH, Job, arguments, print_passes, run_all
from measure import Result, measure, profile

# The stages that come before `tokenize`.
JOBS = {"minhash": [MINHASH], "exact": [EXACT], "exact_minhash": [EXACT, MINHASH], "tokenize": []}
CLUSTERS = MINHASH + '\ncluster = "cluster"\nflag = "duplicate"'
PROFILED_FILES = 4
# The pairs that are joined may differ from the prediction by so many standard errors.
TOLERANCE = 4


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.source = args, work, work / "in"
        self.device = ("--device", args.device)
        shutil.copyfile(args.tokenizers / "gpt2.json", work / "gpt2.json")
        start = time.perf_counter()
        self.corpus = Corpus(args.data / "speeches.parquet", args.files, args.rows_a_file)
        self.text_bytes = self.corpus.write_all(self.source)
        self.files = sorted(self.source.iterdir())
        size = f"{self.corpus.rows:,} rows, {sum(self.text_bytes) / 1e9:.2f} GB"
        print(f"corpus | {size} | made in {time.perf_counter() - start:.0f} s", flush=True)
        # The ids that MinHash keeps, from a run apart that also names the clusters.
        self.unflagged: np.ndarray | None = None

    def run(self, name: str) -> Result:
        stages = JOBS[name]
        matches = self.score_clusters() if MINHASH in stages and self.unflagged is None else {}
        job = Job(self.args.rocpipe, self.work, [*stages, TOKENIZE], COLUMNS)
        kernels = self.profile(job)
        faults = self.compare_with_cpu(job) if self.args.cpu_files else []
        if matches.get("false_clusters"):
            faults.append("clusters join unrelated families")

        result = job.run([self.source], *self.device, runs=self.args.runs)
        kept = job.written("id")
        faults += self.check(stages, kept, self.corpus.rows)
        result |= matches | {"text_bytes": sum(self.text_bytes), "kernel_ms_a_gb": kernels, "faults": faults}
        if MINHASH in stages:
            result |= self.corpus.recall(kept)
            faults += self.check_minhash(kept, result)
        result["checked"] = not faults
        self.print(name, result, len(kept))
        result["second_run"] = self.add_a_file(job, stages, faults)
        return result

    def profile(self, job: Job) -> dict[str, float]:
        """Each kernel's milliseconds for a gigabyte of input. This run also fills the kernel cache."""
        remove(job.out)
        kernels = profile(*job.command("run", self.files[:PROFILED_FILES], *self.device, "--slots", "1"))["kernels"]
        gigabytes = sum(self.text_bytes[:PROFILED_FILES]) / 1e9
        return {name: seconds * 1e3 / gigabytes for name, (_, seconds, _) in kernels.items()}

    def compare_with_cpu(self, job: Job) -> list[str]:
        found = []
        for device in (self.args.device, "cpu"):
            tokens = job.run(self.files[: self.args.cpu_files], "--device", device)["tokens"]
            found.append((tokens, job.written("id").tolist()))
        return [] if found[0] == found[1] else ["the ids or the number of tokens differ from the CPU's"]

    def score_clusters(self) -> Result:
        job = Job(self.args.rocpipe, self.work, [CLUSTERS], 'columns = ["id", "cluster", "duplicate"]')
        job.run([self.source], *self.device)
        table = pq.read_table(job.out / "data")
        self.unflagged = np.sort(table["id"].filter(table["duplicate"].is_null()).to_numpy())
        matches = self.corpus.false_matches(table.select(["id", "cluster"]))
        print(f"clusters of several families | {matches['false_clusters']} false", end=" | ")
        print(f"{matches['clusters_alike_by_chance']} of documents that drew the same sentences", flush=True)
        return matches

    def check(self, stages: list[str], kept: np.ndarray, rows: int) -> list[str]:
        allowed = self.corpus.first_of_equal(rows) if stages else np.arange(rows)
        if MINHASH in stages:
            return [] if np.isin(kept, allowed).all() else ["an exact copy of an earlier row is kept"]
        return [] if np.array_equal(kept, allowed) else [f"the {len(kept)} rows are not the {len(allowed)} expected"]

    def check_minhash(self, kept: np.ndarray, recall: Result) -> list[str]:
        faults = []
        # Equal rows have equal signatures, so this holds after an exact stage too.
        if self.unflagged is None or not np.array_equal(kept, self.unflagged):
            faults.append("the rows kept are not those that `flag` leaves unflagged")
        if abs(recall["pairs_joined"] - recall["pairs_predicted"]) > TOLERANCE * recall["standard_error"]:
            faults.append("pairs are not joined at the predicted rate")
        return faults

    def add_a_file(self, job: Job, stages: list[str], faults: list[str]) -> Result:
        """Runs the job on its finished output. The new file's name is the last, as a new day's would be."""
        corpus = self.corpus
        corpus.write(corpus.files, self.source)
        try:
            result = measure(*job.command("run", [self.source], *self.device))
        finally:
            corpus.path(corpus.files, self.source).unlink()
        rows = corpus.rows + corpus.rows_a_file
        faults += [f"after a new file, {fault}" for fault in self.check(stages, job.written("id"), rows)]
        print(f"after a new file | {result['wall_s']:.2f} s | {result['files_done']} written")
        print_passes(result, rows)
        return result

    def print(self, name: str, result: Result, kept: int) -> None:
        print(row(name, result), f"| on {result['device']} | keeps {kept / self.corpus.rows:.2%} of the rows")
        print_passes(result, self.corpus.rows)
        if "pairs" in result:
            print(
                f"  recall | {result['copies_removed']:.2%} of all copies | {result['pairs_joined']:.2%} of"
                f" {result['pairs']} near pairs, predicted {result['pairs_predicted']:.2%}"
                f" ± {result['standard_error']:.2%} | {result['families_lost']} families lost every row"
            )


def main() -> None:
    parser = arguments(__doc__)
    for name in ("data", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--files", type=int, default=128)
    parser.add_argument("--rows-a-file", type=int, default=24_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cpu-files", type=int, default=4, help="compare so many files' rows with the CPU's")
    args = parser.parse_args()
    names = args.jobs.split(",")
    if not set(names) <= set(JOBS):
        parser.error(f"the jobs are {', '.join(JOBS)}")

    with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
        run_all(names, Bench(args, Path(work)).run, args.json)


if __name__ == "__main__":
    main()
