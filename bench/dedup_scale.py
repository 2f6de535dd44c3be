#!/usr/bin/env python3
"""Deduplicate up to 100 million short rows within a small --memory, and check the rows that are kept.

    dedup_scale.py ROCPIPE [--cases NAME,...] [--methods minhash,exact] [--device DEVICE] [--json FILE]

Rows of one family are equal, and other rows have no shingle in common, so either method must keep one row a family.
The peak of memory is counted as in memory.py. The exit status is 1 if it is over --memory plus 10%, or rows are wrong.
The largest input takes 7 GB in --work, beside the job's scratch files.
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headline import remove
from jobs import METHODS, Job, arguments, folder_bytes, print_passes, run_all
from measure import Result, measure
from memory import MIB

ROWS_A_FILE = 1_000_000
SAMPLE_SECONDS = 0.25
LETTERS = 5


@dataclass(frozen=True)
class Case:
    rows: int
    # Of every ten rows, so many are originals. With none, all rows are copies of one text.
    originals: int
    words: int = 12


CASES = {
    "10m": Case(10**7, 7),
    "100m": Case(10**8, 7),
    "one_cluster": Case(10**7, 0),
    # Five words are one shingle, so that any two shingles with the same hash would be a false match.
    "no_copies": Case(10**7, 10, words=5),
}


def vocabulary() -> np.ndarray:
    """A different word for each 16-bit number, as a row of letters and a space."""
    numbers = np.random.default_rng(0).choice(26**LETTERS, 1 << 16, replace=False)
    words = np.full((len(numbers), LETTERS + 1), ord(" "), np.uint8)
    words[:, :LETTERS] = ord("a") + numbers[:, None] // 26 ** np.arange(LETTERS) % 26
    return words


def texts(families: np.ndarray, words: int) -> pa.Array:
    """Every four words spell a 64-bit number. SplitMix64's mixer is one to one, so no such number comes twice."""
    numbers = -(-words // 4)
    mixed = (families[:, None] * numbers + np.arange(numbers)).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    letters = vocabulary().take(mixed.view(np.uint16)[:, :words], axis=0)
    offsets = np.arange(len(families) + 1, dtype=np.int32) * np.int32(words * (LETTERS + 1))
    return pa.StringArray.from_buffers(len(families), pa.py_buffer(offsets), pa.py_buffer(letters))


def write_input(case: Case, rows: int, folder: Path) -> int:
    """Returns the number of families, which are numbered from 0."""
    count = max(1, rows // 10 * case.originals)

    def write(start: int) -> None:
        tens, place = np.divmod(np.arange(start, min(start + ROWS_A_FILE, rows)), 10)
        copied = np.random.default_rng(start).integers(count, size=len(tens))
        families = np.where(place < case.originals, tens * case.originals + place, copied)
        table = pa.table({"family": families, "text": texts(families, case.words)})
        path = folder / f"part-{start // ROWS_A_FILE:04}.parquet"
        pq.write_table(table, path, row_group_size=100_000, use_dictionary=False, write_statistics=False)

    folder.mkdir()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(write, range(0, rows, ROWS_A_FILE)))
    return count


def run_and_watch_disk(job: Job, source: Path, *flags: str) -> Result:
    """The file system's count includes open files that have no name, but some sandboxes keep no such count."""
    before, peak = shutil.disk_usage(source).used, 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job.run, [source], *flags)
        while not running.done():
            wait([running], SAMPLE_SECONDS)
            peak = max(peak, shutil.disk_usage(source).used - before, folder_bytes(job.out))
    return running.result() | {"peak_disk_bytes": peak}


def run(name: str, args: argparse.Namespace, work: Path) -> Result:
    case, source = CASES[name], work / "in"
    rows = max(1, round(case.rows * args.scale / 10)) * 10
    remove(source)
    start = time.perf_counter()
    families = write_input(case, rows, source)
    print(f"{name} | {rows:,} rows in {families:,} families | made in {time.perf_counter() - start:.0f} s", flush=True)

    results, faults = {}, []
    for method in args.methods.split(","):
        job = Job(args.rocpipe, work, [METHODS[method]], 'columns = ["family"]')
        flags = ("--device", args.device, "--memory", f"{args.memory}MiB")
        remove(job.out)
        outside = measure(*job.command("check", [source], *flags))["memory"]
        result = results[method] = run_and_watch_disk(job, source, *flags)
        kept = job.written("family")
        apart = (outside["models"] + outside["gpu_runtime"]) / MIB
        peak = result["peak_bytes"] / MIB - apart
        print(
            f"{name}, {method} on {result['device']} | {result['wall_s']:.1f} s"
            f" | {result['wall_s'] / rows * 1e9:.0f} ns a row | {peak:.0f} MiB of {args.memory}, {apart:.0f} apart"
            f" | at most {result['peak_disk_bytes'] / 1e9:.2f} GB stored | keeps {len(kept):,}"
        )
        print_passes(result, rows)
        if not np.array_equal(kept, np.arange(families)):
            faults.append(f"{method} does not keep one row of each of the {families:,} families")
        if peak > 1.1 * args.memory:
            faults.append(f"{method} goes over --memory")
    return {**results, "rows": rows, "faults": faults}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--methods", default="minhash")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--memory", type=int, default=512, help="in MiB")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every case's rows")
    args = parser.parse_args()
    names = args.cases.split(",")
    if not (set(names) <= set(CASES) and set(args.methods.split(",")) <= set(METHODS)):
        parser.error(f"the cases are {', '.join(CASES)}, and the methods {', '.join(METHODS)}")

    with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
        run_all(names, lambda name: run(name, args, Path(work)), args.json)


if __name__ == "__main__":
    main()
