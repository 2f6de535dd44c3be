#!/usr/bin/env python3
"""Time each tokenizer on the CPU, Parquet to Parquet, side by side with every peer that loads it.

    tokenizers_cpu.py ROCPIPE CORPUS_DIR TOKENIZERS_DIR --hf1 DIR [--only NAME,...] [--json FILE]

Every time is a whole process's, for one pass with uncompressed output. `load` is a run on one short row. A peer counts
only if its number of tokens is within 1% of ours: they differ a little in how they treat special tokens.
--hf1 is where `pip install --target DIR tokenizers==1.0.0` put that release. `taskset` limits the cores.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from measure import Result, measure, median

PEERS = Path(__file__).resolve().with_name("peers.py")
ENGINES = ("gigatoken", "fastokens", "hf1")


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.out = args, work, work / "out"
        pq.write_table(pa.table({"id": ["0"], "text": ["One short row."]}), work / "row.parquet")

    def timed(self, *command: str | Path) -> Result:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure(*command)

    def ours(self, tokenizer: Path, source: Path) -> Result:
        stage = f'op = "tokenize"\ninput = "text"\noutput = "input_ids"\ntokenizer = "{tokenizer}"'
        pipeline = self.work / "pipeline.toml"
        pipeline.write_text(f'[[stage]]\n{stage}\n[output]\ncolumns = ["id", "input_ids"]\ncompression = "none"\n')
        flags = ("--device", "cpu", "--json", "--input", source, "--output", self.out)
        return self.timed(self.args.rocpipe, "run", pipeline, *flags)

    def peer(self, engine: str, tokenizer: Path, source: Path) -> tuple[str | Path, ...]:
        path = ("env", f"PYTHONPATH={self.args.hf1}") if engine == "hf1" else ()
        return (*path, sys.executable, PEERS, engine, tokenizer, source, self.out)

    def loads(self, engine: str, tokenizer: Path) -> bool:
        return subprocess.run(self.peer(engine, tokenizer, self.work), capture_output=True, check=False).returncode == 0

    def compare(self, tokenizer: Path) -> Result:
        """The programs take turns, so that a change in the machine's load falls on all of them."""
        engines = [engine for engine in ENGINES if self.loads(engine, tokenizer)]
        runs: dict[str, list[Result]] = {name: [] for name in ("load", "rocpipe", *engines)}
        for _ in range(self.args.runs):
            runs["load"].append(self.ours(tokenizer, self.work / "row.parquet"))
            runs["rocpipe"].append(self.ours(tokenizer, self.args.corpus))
            for engine in engines:
                runs[engine].append(self.timed(*self.peer(engine, tokenizer, self.args.corpus)))
        return {name: median(results) for name, results in runs.items()}


def row(name: str, results: Result) -> str:
    ours = results["rocpipe"]
    agrees = [e for e in ENGINES if e in results and abs(results[e]["tokens"] / ours["tokens"] - 1) < 0.01]
    peers = [f"{results[e]['wall_s']:.2f} s" if e in agrees else "other ids" if e in results else "-" for e in ENGINES]
    lead = f"{min(results[e]['wall_s'] for e in agrees) / ours['wall_s']:.1f}x" if agrees else "-"
    cells = [name, f"{results['load']['wall_s']:.2f} s", f"{ours['wall_s']:.2f} s", *peers, lead]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--hf1", type=Path, required=True)
    parser.add_argument("--only", help="names of tokenizers")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("/dev/shm"), help="where to make a scratch folder")
    parser.add_argument("--json", type=Path, help="write every figure here")
    args = parser.parse_args()
    names = args.only.split(",") if args.only else sorted(file.stem for file in args.tokenizers.glob("*.json"))
    print(f"{len(os.sched_getaffinity(0))} cores\n| tokenizer | load | rocpipe | {' | '.join(ENGINES)} | lead |")
    results = {}
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        bench = Bench(args, Path(work))
        for name in names:
            results[name] = bench.compare(args.tokenizers.resolve() / f"{name}.json")
            print(row(name, results[name]), flush=True)
            if args.json:
                args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
