#!/usr/bin/env python3
"""Time the pretraining recipe, as `rocpipe init` writes it, on 17 GB of distinct documents (crawl.py).

    whole_job.py ROCPIPE FILTER_DATA TOKENIZER.json [--jobs NAME,...] [--json FILE]

Times are of the whole process with every pass, and rates count all the input's text. FILTER_DATA is from
make_filter_data.py. It needs about 60 GB in --work. The exit status is 1 if a check fails.
"""

import argparse
import hashlib
import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from crawl import Crawl, write_json_lines
from filters import write_benchmark
from headline import remove, row
from jobs import arguments, print_passes, run_all
from measure import Result, measure, median, profile
from prose import Prose

# Each job's input folder, and the share of its files.
JOBS = {"parquet": ("parquet", 1), "jsonl_zst": ("jsonl_zst", 1), "tenth": ("parquet", 0.1)}
CHECKED_FILES = 2


class WholeJob:
    """The corpus, the benchmark and the pipeline, in `work`."""

    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.out = args, work, work / "out"
        self.text_bytes = Crawl(args.data, args.files, args.rows_a_file).write_all(work / "parquet")
        self.files = sorted((work / "parquet").iterdir())
        self.evals, self.pipeline = work / "evals.parquet", work / "pipeline.toml"
        write_benchmark(Prose.of(pq.read_table(args.data / "speeches.parquet")["text"].to_pylist()), 1, self.evals)
        init = [args.rocpipe, "init", "--recipe", "pretraining", self.files[0], "--against", self.evals]
        models = ["--language-model", (args.data / "lid.176.ftz").resolve(), "--tokenizer", args.tokenizer.resolve()]
        self.pipeline.write_text(subprocess.check_output([*init, *models], text=True).replace("# eos =", "eos ="))

    def command(self, files: list[Path], *flags: str) -> list[str | Path]:
        """Also empties the output."""
        remove(self.out)
        inputs = [part for file in files for part in ("--input", file)]
        device = () if "--device" in flags else ("--device", self.args.device)
        return [self.args.rocpipe, "run", self.pipeline, "--json", "--output", self.out, *device, *flags, *inputs]

    def time(self, files: list[Path], *flags: str) -> Result:
        result = median([measure(*self.command(files, *flags)) for _ in range(self.args.runs)])
        return result | {"text_bytes": sum(self.text_bytes[: len(files)])}

    def digests(self) -> list[str]:
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(self.out.glob("data/*/*"))]

    def compare_with_cpu(self, files: list[Path]) -> list[str]:
        """This also fills the kernel cache."""
        found = []
        for device in (self.args.device, "cpu"):
            dropped = measure(*self.command(files, "--device", device))["rows_dropped"]
            found.append((dropped, self.digests()))
        return [] if found[0] == found[1] and found[0][1] else ["the funnel or the data files differ from the CPU's"]

    def run(self, name: str) -> Result:
        layout, share = JOBS[name]
        if not (self.work / layout).exists():
            write_json_lines(self.files, self.work / layout)
        files = sorted((self.work / layout).iterdir())[: max(1, round(share * len(self.files)))]
        faults = self.compare_with_cpu(files[:CHECKED_FILES]) if name == layout else []
        kernels = profile(*self.command(files[:CHECKED_FILES], "--slots", "1"))["kernels"] if name == layout else {}
        result = self.time(files, *(("--memory", self.args.memory) if self.args.memory else ()))
        gigabytes = sum(self.text_bytes[:CHECKED_FILES]) / 1e9
        result["kernel_ms_a_gb"] = {name: seconds * 1e3 / gigabytes for name, (_, seconds, _) in kernels.items()}
        result |= {"faults": faults, "checked": name == layout and not faults}
        print(row(name, result), f"| {result['text_bytes'] / 1e9:.2f} GB on {result['device']}")
        print_passes(result, result["rows_in"])
        print_funnel(result)
        return result


def print_funnel(result: Result) -> None:
    for stage in result["stages"]:
        print(f"  {stage['name']} | gets {stage['rows_in']:,} rows | drops {stage['rows_dropped']:,}")


def whole_job_arguments(description: str | None, files: int, rows_a_file: int) -> argparse.ArgumentParser:
    parser = arguments(description)
    for name in ("data", "tokenizer"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--files", type=int, default=files)
    parser.add_argument("--rows-a-file", type=int, default=rows_a_file)
    parser.add_argument("--runs", type=int, default=3)
    return parser


def main() -> None:
    parser = whole_job_arguments(__doc__, files=130, rows_a_file=24_600)
    parser.add_argument("--memory", help="for rocpipe, such as 512MiB")
    parser.add_argument("--jobs", default=",".join(JOBS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        run_all(args.jobs.split(","), WholeJob(args, Path(work)).run, args.json)


if __name__ == "__main__":
    main()
