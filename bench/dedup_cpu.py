#!/usr/bin/env python3
"""Compare a whole deduplication on one core with Daft's signatures alone, in megabytes of text a CPU-second.

    dedup_cpu.py ROCPIPE FILTER_DATA [--json FILE]        (needs daft 0.7)

Our time is a whole process's on one thread, with every pass, from Parquet to Parquet. Daft's is only that of
`normalize` and `minhash`, with the fastest of its hash functions, on the same text in memory.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dedup_corpus import BAND_SIZE, BANDS, NGRAM, Corpus
from jobs import MINHASH, Job, arguments, print_passes, run_all
from measure import Result

# Daft reports its use over the network unless this is set when it loads.
os.environ |= {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0"}

import daft  # noqa: E402

OUTPUTS = {"text": 'columns = ["id", "text"]', "id": 'columns = ["id"]'}
HASH_FUNCTIONS = ("murmurhash3", "xxhash32", "xxhash64", "xxhash3_64")
# The hash function is chosen on so many rows.
TRIAL_ROWS = 3000


def daft_seconds(texts: pa.Table, hash_function: str) -> float:
    frame = daft.from_arrow(texts)
    words = daft.functions.normalize(frame["text"], remove_punct=True, lowercase=True, white_space=True)
    signature = daft.functions.minhash(
        words, num_hashes=BANDS * BAND_SIZE, ngram_size=NGRAM, hash_function=hash_function
    )
    start = time.process_time()
    frame.select(signature).collect()
    return time.process_time() - start


def time_daft(source: Path, runs: int) -> tuple[str, float]:
    """Its fastest hash function, and the median CPU-seconds with that."""
    daft.set_runner_native(num_threads=1)
    texts = pq.read_table(source, columns=["text"])
    daft_seconds(texts[:10], HASH_FUNCTIONS[0])  # The first query starts the runner.
    fastest = min(HASH_FUNCTIONS, key=lambda name: daft_seconds(texts[:TRIAL_ROWS], name))
    return fastest, statistics.median(daft_seconds(texts, fastest) for _ in range(runs))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--rows-a-file", type=int, default=6000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
        source = Path(work, "in")
        corpus = Corpus(args.data / "speeches.parquet", args.files, args.rows_a_file)
        megabytes = sum(corpus.write_all(source)) / 1e6
        hash_function, seconds = time_daft(source, args.runs)
        their_rate = megabytes / seconds
        print(f"daft {daft.__version__}, {hash_function} | {megabytes:.0f} MB | {their_rate:.1f}", flush=True)

        def run(output: str) -> Result:
            job = Job(args.rocpipe, Path(work), [MINHASH], OUTPUTS[output])
            result = job.run([source], "--device", "cpu", "--threads", "1", runs=args.runs)
            kept, rate = job.written("id"), megabytes / result["cpu_s"]
            recall = corpus.recall(kept)
            print(f"writing {output} | {rate:.1f} | {rate / their_rate:.2f}x | recall {recall['copies_removed']:.2%}")
            print_passes(result, corpus.rows)
            faults = [] if np.isin(kept, corpus.first_of_equal(corpus.rows)).all() else ["an exact copy is kept"]
            return result | recall | {"mb_a_cpu_s": rate, "daft_mb_a_cpu_s": their_rate, "faults": faults}

        run_all(list(OUTPUTS), run, args.json)


if __name__ == "__main__":
    main()
