#!/usr/bin/env python3
"""What the checks in a GPU run cost, on the headline job and on the quickstart with a warm kernel cache.

    gpu_checks.py ROCPIPE CORPUS.xz TOKENIZERS_DIR

Runs with and without audits take turns, because a host's speed drifts by more than the cost.
"""

import argparse
import statistics
from pathlib import Path

from headline import BENCH, COLUMNS, remove, write_pipeline
from inputs import Inputs
from measure import Result, measure

Command = tuple[str | Path, ...]


def alternate(binaries: dict[str, Command], job: Command, args: argparse.Namespace) -> None:
    out = args.work / "out"
    results: dict[str, list[Result]] = {name: [] for name in binaries}
    for _ in range(args.runs + 1):
        for name, binary in binaries.items():
            results[name].append(measure(*binary, "run", *job, "--json", "--output", out, "--device", args.device))
            remove(out)
    # The first run of each fills the kernel cache.
    for name, (_, *runs) in results.items():
        times = [run["wall_s"] for run in runs]
        error = statistics.stdev(times) / len(times) ** 0.5
        audit = statistics.median(run["time"].get("audit", 0) for run in runs)
        print(
            f"{name} | median {statistics.median(times):.3f} s | mean {statistics.mean(times):.3f} ± {error:.3f} s"
            f" | audits {audit:.3f} s of threads' time | {runs[0]['tokens']} tokens",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--work", type=Path, default=Path("/dev/shm/rocpipe-bench"), help="its inputs are kept")
    args = parser.parse_args()

    binaries: dict[str, Command] = {"checked": (args.rocpipe,), "no audits": ("env", "ROCPIPE_AUDIT=off", args.rocpipe)}
    source = Inputs(args.corpus, args.work / "inputs", args.copies).get("snappy")
    pipeline = write_pipeline(args.work, args.tokenizers.resolve() / "gpt2.json", COLUMNS)

    print("The headline job")
    alternate(binaries, (pipeline, "--input", source), args)
    print("The quickstart")
    alternate(binaries, (BENCH.parent / "pipelines/quickstart.toml",), args)


if __name__ == "__main__":
    main()
