"""What the benchmarks of jobs with several passes share: a job's command line, and the figures of its passes."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from headline import remove
from measure import Result, measure, median

MINHASH = 'op = "dedup"\nname = "minhash"\ninput = "text"'
EXACT = 'op = "dedup"\nname = "exact"\ninput = "text"\nmethod = "exact"'
METHODS = {"minhash": MINHASH, "exact": EXACT}


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rocpipe", type=Path)
    parser.add_argument("--work", type=Path, default=Path("/dev/shm"), help="where to make a temporary folder")
    parser.add_argument("--json", type=Path, help="write every figure here")
    return parser


class Job:
    """A pipeline with its output folder. Jobs in one `work` folder share that output, so they must take turns."""

    def __init__(self, rocpipe: Path, work: Path, stages: list[str], output: str) -> None:
        self.rocpipe, self.pipeline, self.out = rocpipe, work / "pipeline.toml", work / "out"
        self.pipeline.write_text("".join(f"[[stage]]\n{stage}\n" for stage in stages) + f"[output]\n{output}\n")

    def command(self, verb: str, sources: list[Path], *flags: str) -> list[str | Path]:
        inputs = [part for source in sources for part in ("--input", source)]
        return [self.rocpipe, verb, self.pipeline, "--json", "--output", self.out, *flags, *inputs]

    def run(self, sources: list[Path], *flags: str, runs: int = 1) -> Result:
        """The median of some runs from nothing. The last one's output stays."""
        results = []
        for _ in range(runs):
            remove(self.out)
            results.append(measure(*self.command("run", sources, *flags)))
        return median(results) | {"scratch_left": folder_bytes(self.out / "_rocpipe/passes")}

    def written(self, column: str) -> np.ndarray:
        return np.sort(pq.read_table(self.out / "data", columns=[column])[column].to_numpy())


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # A running job removes files.
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def print_passes(result: Result, rows: int) -> None:
    for done in result.get("passes", []):
        print(
            f"  {done['name']} | {done['seconds']:.2f} s | {done['tasks_done']} tasks, {done['tasks_skipped']} skipped"
            f" | reads {done['bytes_read'] / rows:.1f} and writes {done['bytes_written'] / rows:.1f} bytes a row"
        )
    if left := result.get("scratch_left"):
        print(f"  left in _rocpipe/passes | {left / 1e6:.1f} MB | {left / rows:.1f} bytes a row")


def run_all(names: list[str], run: Callable[[str], Result], report: Path | None) -> None:
    """A job that fails, or whose result lists `faults`, does not stop the others, and the exit status is then 1."""
    results: dict[str, Result] = {}
    for name in names:
        try:
            results[name] = run(name)
        except SystemExit as failure:
            results[name] = {"faults": [str(failure)]}
        for fault in results[name]["faults"]:
            print(f"  FAULT in {name}: {fault}")
        sys.stdout.flush()
        if report:
            report.write_text(json.dumps(results, indent=1))
    failed = [name for name, result in results.items() if result["faults"]]
    sys.exit(f"faults in {', '.join(failed)}" if failed else None)
