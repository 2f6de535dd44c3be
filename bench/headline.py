#!/usr/bin/env python3
"""Time jobs of every common shape on 17 GB of text, the plainest side by side with gigatoken + pyarrow.

    headline.py ROCPIPE CORPUS.xz TOKENIZERS_DIR [--jobs NAME,...] [--json FILE]

Every time is a whole process's. Ids are compared with the peer's and with those of `tokenizers`, and written text with
the input's. It needs about 80 GB in --work.
"""

import argparse
import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from inputs import JSON_LAYOUTS, Inputs
from measure import Result, measure, median

BENCH = Path(__file__).resolve().parent
COLUMNS = 'columns = ["id", "input_ids"]\ncompression = "none"'
PACK = 'pack = {{ column = "input_ids", length = 4096, mode = "{}" }}\ncompression = "none"'
MIN_SCORE = 0.125
FILTER = f'op = "filter"\ncolumn = "score"\nmin = {MIN_SCORE}'
# How much of the first copy's text `tokenizers` encodes, to check the ids.
CHECKED_BYTES = 8 << 20


@dataclass(frozen=True)
class Job:
    layout: str = "snappy"
    # With none, the job only filters.
    tokenizer: str | None = "gpt2"
    output: str = COLUMNS
    flags: tuple[str, ...] = ()
    peer_codec: str | None = None
    on_disk: bool = False


JOBS = {
    "gpt2": Job(peer_codec="none"),
    "llama3": Job(tokenizer="llama3", peer_codec="none"),
    "zstd_output": Job(output=COLUMNS.replace("none", "zstd")),
    "zstd_input": Job(layout="zstd"),
    **{layout: Job(layout=layout) for layout in (*JSON_LAYOUTS, "lines")},
    "text": Job(output='columns = ["id", "text", "input_ids"]'),
    "filter": Job(tokenizer=None, output='columns = ["id", "text"]'),
    **{name: Job(tokenizer=name) for name in ("deepseek", "qwen35", "kimi", "gemma3", "xlmr", "t5")},
    "one_file": Job(layout="one_file"),
    "dictionary": Job(layout="dictionary"),
    "duckdb": Job(layout="duckdb"),
    "duckdb_repeats": Job(layout="duckdb_repeats"),
    "tenth": Job(layout="tenth"),
    "one_copy": Job(layout="one_copy", peer_codec="none"),
    "one_slot": Job(flags=("--slots", "1")),
    "small_device": Job(flags=("--device-memory", "2GiB")),
    "cpu": Job(flags=("--device", "cpu")),
    "concat": Job(output=PACK.format("concat")),
    "megatron": Job(output='columns = ["input_ids"]\nformat = "megatron"'),
    "disk": Job(on_disk=True),
}


def remove(folder: Path) -> None:
    """In parallel, because freeing 30 GB of pages takes one core seconds."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(Path.unlink, [path for path in folder.rglob("*") if path.is_file()]))
    shutil.rmtree(folder, ignore_errors=True)


def write_pipeline(folder: Path, tokenizer: Path | None, output: str) -> Path:
    pipeline = folder / "pipeline.toml"
    stage = f'op = "tokenize"\ninput = "text"\noutput = "input_ids"\ntokenizer = "{tokenizer}"'
    pipeline.write_text(f"[[stage]]\n{stage if tokenizer else FILTER}\n[output]\n{output}\n")
    return pipeline


def first_ids(file: Path, rows: int) -> pa.Array:
    batch = next(pq.ParquetFile(file).iter_batches(rows, columns=["input_ids"]))
    return batch["input_ids"].cast(pa.list_(pa.int32()))


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.inputs = Inputs(args.corpus, args.work / "inputs", args.copies)
        self.out = args.work / "out"

    def expected(self, job: Job) -> Path:
        """The peer's ids for the first copy. They are kept, so that a later call can check jobs that have no peer."""
        return Path(self.args.work / f"expected-{job.tokenizer}.parquet")

    def repeat(self, runs: int, out: Path, *command: str | Path) -> Result:
        results = []
        for _ in range(runs):
            remove(out)
            results.append(measure(*command))
        return median(results)

    def rocpipe(self, pipeline: Path, out: Path, *flags: str | Path) -> Result:
        device = () if "--device" in flags else ("--device", self.args.device)
        command = (self.args.rocpipe, "run", pipeline, "--json", "--output", out, *device, *flags)
        return self.repeat(self.args.runs, out, *command)

    def run(self, job: Job) -> Result:
        source, tokenizer = self.inputs.get(job.layout), self.args.tokenizers.resolve() / f"{job.tokenizer}.json"
        pipeline = write_pipeline(self.args.work, tokenizer if job.tokenizer else None, job.output)
        out = self.args.disk / "rocpipe-bench" if job.on_disk else self.out
        copies = self.inputs.copies_in(job.layout)
        result = self.rocpipe(pipeline, out, "--input", source, *job.flags)
        result["text_bytes"] = self.inputs.text_bytes(job.layout)

        if job.peer_codec and self.args.peer_runs:
            theirs = self.args.work / "peer"
            peer = (sys.executable, BENCH / "peers.py", "gigatoken", tokenizer, source, theirs, job.peer_codec)
            result["peer"] = self.repeat(self.args.peer_runs, theirs, *peer)
            self.compare_files(out / "data", theirs)
            shutil.move(min(theirs.iterdir()), self.expected(job))
            remove(theirs)
        if self.expected(job).exists() and job.layout != "lines":
            self.check(job, result, out, copies)
        if '"id"' in job.output:
            self.check_first_copy(job, result, min((out / "data").iterdir()), tokenizer)
        remove(out)
        if job.layout != "snappy":
            remove(source)
        return result

    def compare_files(self, ours: Path, theirs: Path) -> None:
        """Every id of every eighth file."""
        rows, names = len(self.inputs.table), sorted(file.name for file in theirs.iterdir())[::8]
        with ThreadPoolExecutor() as pool:
            if not all(pool.map(lambda name: first_ids(ours / name, rows) == first_ids(theirs / name, rows), names)):
                sys.exit(f"the ids in {ours} differ from those in {theirs}")

    def check(self, job: Job, result: Result, out: Path, copies: int) -> None:
        """The total of tokens, and the first copy's ids where rows are still documents."""
        expected = first_ids(self.expected(job), len(self.inputs.table))
        if result["tokens"] != copies * len(expected.values):
            sys.exit(f"{job}: {result['tokens']} tokens, and the peer has {copies * len(expected.values)}")
        if '"id"' in job.output and first_ids(min((out / "data").iterdir()), len(expected)) != expected:
            sys.exit(f"{job}: the ids differ from the peer's")
        result["checked"] = True

    def check_first_copy(self, job: Job, result: Result, file: Path, tokenizer_file: Path) -> None:
        """The columns that pass through, the ids of the first rows, and that all copies add up to as much."""
        expected, copies = self.inputs.first_copy(job.layout), self.inputs.copies_in(job.layout)
        if not job.tokenizer:
            expected = expected.filter(pc.field("score") >= MIN_SCORE)
        found = pa.Table.from_batches([next(pq.ParquetFile(file).iter_batches(len(expected)))])
        for name in {"id", "text"}.intersection(found.column_names):
            if found[name] != expected[name] or result["rows_out"] != copies * len(expected):
                sys.exit(f"{job}: `{name}` differs from the input's")
        if job.tokenizer:
            tokenizer = Tokenizer.from_file(str(tokenizer_file))
            tokenizer.encode_special_tokens = True
            rows = pc.sum(pc.less(pc.cumulative_sum(pc.binary_length(expected["text"])), CHECKED_BYTES)).as_py()
            encoded = tokenizer.encode_batch_fast(expected["text"][:rows].to_pylist(), add_special_tokens=False)
            if found["input_ids"][:rows].to_pylist() != [encoding.ids for encoding in encoded]:
                sys.exit(f"{job}: the ids differ from those of `tokenizers`")
            if result["tokens"] != copies * pc.sum(pc.list_value_length(found["input_ids"])).as_py():
                sys.exit(f"{job}: the copies have different numbers of tokens")
        result["checked"] = True

    def machine_limit(self, output_bytes: int) -> Result:
        """Reads the input and writes as many bytes as the job does, a thread a core, with no work between."""
        files = sorted(self.inputs.get("snappy").iterdir())
        piece = os.urandom(4 << 20)

        def copy(file: Path) -> None:
            buffer = bytearray(len(piece))
            with file.open("rb", buffering=0) as source, (self.out / file.name).open("wb", buffering=0) as target:
                while source.readinto(buffer):
                    pass
                for _ in range(round(output_bytes / len(files) / len(piece))):
                    target.write(piece)

        results = []
        for _ in range(self.args.runs):
            self.out.mkdir()
            start = time.perf_counter()
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                list(pool.map(copy, files))
            results.append({"wall_s": time.perf_counter() - start})
            remove(self.out)
        return {**median(results), "text_bytes": self.inputs.text_bytes("snappy")}


def row(name: str, result: Result) -> str:
    rate = result.get("text_bytes", 0) / result["wall_s"] / 1e9
    cells = [name, f"{result['wall_s']:.2f} s {result['all_s']}", f"{rate:.2f} GB/s"]
    if "peak_bytes" in result:
        cells.append(f"{result['peak_bytes'] / 2**30:.2f} GiB")
        cells.append("checked" if result.get("checked") else "not checked")
    if peer := result.get("peer"):
        cells.append(f"peer {peer['wall_s']:.2f} s {peer['all_s']}: {peer['wall_s'] / result['wall_s']:.1f}x")
    return " | ".join(cells)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", default=",".join([*JOBS, "machine_limit", "quickstart"]))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer-runs", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("/dev/shm/rocpipe-bench"), help="its Snappy input is kept")
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"), help="a folder on a real disk")
    parser.add_argument("--json", type=Path, help="write every figure here")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    bench = Bench(args)
    results: dict[str, Result] = {}
    for name in args.jobs.split(","):
        if name == "machine_limit":
            results[name] = bench.machine_limit(results["gpt2"]["bytes_written"])
        elif name == "quickstart":
            results[name] = bench.rocpipe(BENCH.parent / "pipelines/quickstart.toml", bench.out)
            remove(bench.out)
        else:
            results[name] = bench.run(JOBS[name])
        print(row(name, results[name]), flush=True)
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
