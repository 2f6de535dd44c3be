#!/usr/bin/env python3
"""Time the filters as whole jobs on 17 GB of distinct English documents, and check their rows against the CPU's.

    filters.py ROCPIPE FILTER_DATA CORPUS.xz TOKENIZERS_DIR [--jobs NAME,...] [--json FILE]

FILTER_DATA is from make_filter_data.py. The job `where` is the headline job with and without a filter on metadata.
It needs about 50 GB in --work.
"""

import argparse
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headline import COLUMNS, remove, row
from inputs import Inputs
from measure import Result, measure, median, profile
from prose import Prose

DOCUMENTS_A_FILE = 26_400
WORDS_AN_ITEM = 100
# So many of the sentences that documents are drawn from are in each benchmark.
LEAKED_SENTENCES = 200
SCORE_TOLERANCE = 1e-3

LANGUAGE = [
    'op = "fasttext"\ninput = "text"\noutput = "language"\nmodel = "lid.176.ftz"',
    'op = "filter"\nname = "english"\nwhere = "language = \'en\' AND language_score >= 0.65"',
]
QUALITY = (
    'op = "quality"\ninput = "text"\nrules = ["gopher_repetition", "gopher_quality", "c4", "fineweb"]\n'
    "c4 = { filter_no_terminal_punct = false }"
)
DECONTAMINATE = 'op = "decontaminate"\ninput = "text"\nagainst = "evals-{}.parquet"\ncolumns = ["question"]'
MASK = """op = "compute"\noutput = "text"\nexpression = "regexp_replace(text, '[0-9]+([.][0-9]+){3}', '<ip>', 'g')\""""
TOKENIZE = 'op = "tokenize"\ninput = "text"\noutput = "input_ids"\ntokenizer = "gpt2.json"'
# It keeps every row, so that the job has no less to do.
METADATA = "op = \"filter\"\nwhere = \"score >= 0 AND (source IN ('a', 'b') OR source NOT LIKE 'none/%')\""

# Each job's stages and its keys under [output].
JOBS = {
    "quality": ([QUALITY], ""),
    "fasttext": (LANGUAGE, ""),
    "decontaminate": ([DECONTAMINATE.format(1)], ""),
    "decontaminate_100": ([DECONTAMINATE.format(100)], ""),
    "mask": ([MASK], ""),
    "all": ([*LANGUAGE, QUALITY, DECONTAMINATE.format(1), TOKENIZE], ""),
    "all_rejected": ([*LANGUAGE, QUALITY, DECONTAMINATE.format(1), TOKENIZE], "rejected = true"),
}


def write_benchmark(prose: Prose, million_words: int, path: Path) -> None:
    """Items of real words in a random order, and some whole sentences that the documents do have."""
    random = np.random.default_rng(million_words)
    words = pa.array(" ".join(prose.sentences).split())
    drawn = words.take(random.integers(len(words), size=million_words * 10**6))
    items = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(drawn) + 1, WORDS_AN_ITEM), drawn), " ")
    leaked = pa.array(prose.sentences).take(random.choice(len(prose.sentences), LEAKED_SENTENCES, replace=False))
    pq.write_table(pa.table({"question": pa.chunked_array([items, leaked])}), path, row_group_size=10_000)


def write_documents(prose: Prose, files: int, out: Path) -> None:
    def write(file: int) -> None:
        ids = np.arange(DOCUMENTS_A_FILE) + file * DOCUMENTS_A_FILE
        table = pa.table({"id": ids, "text": prose.documents(DOCUMENTS_A_FILE, seed=file)})
        pq.write_table(table, out / f"part-{file:04}.parquet", row_group_size=1000, use_dictionary=False)

    out.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(files)))


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.work = args, args.work
        self.source, self.out = self.work / "inputs/prose", self.work / "out"
        self.prose = Prose.of(pq.read_table(args.data / "speeches.parquet")["text"].to_pylist())
        if not self.source.exists():
            write_documents(self.prose, args.files, self.source)
        for model in (args.data / "lid.176.ftz", args.tokenizers / "gpt2.json"):
            (self.work / model.name).write_bytes(model.read_bytes())

    def command(self, stages: list[str], output: str, device: str, *sources: Path) -> list[str | Path]:
        """Also writes the pipeline, and empties the output."""
        for size in (1, 100):
            benchmark = self.work / f"evals-{size}.parquet"
            if DECONTAMINATE.format(size) in stages and not benchmark.exists():
                write_benchmark(self.prose, size, benchmark)
        pipeline = self.work / "pipeline.toml"
        pipeline.write_text("".join(f"[[stage]]\n{stage}\n" for stage in stages) + f"[output]\n{output}\n")
        remove(self.out)
        inputs = [part for source in sources for part in ("--input", source)]
        return [self.args.rocpipe, "run", pipeline, "--json", "--output", self.out, "--device", device, *inputs]

    def run(self, stages: list[str], output: str) -> Result:
        device, files = self.args.device, sorted(self.source.iterdir())
        for file in (files[0], self.args.data / "mails.parquet"):
            self.check(stages, output, file)
        kernels = profile(*self.command(stages, output, device, *files[:4]), "--slots", "1")
        result = median([measure(*self.command(stages, output, device, self.source)) for _ in range(self.args.runs)])
        rates = {
            name: kernels["stages"][0]["bytes_in"] / total / 1e9 for name, (_, total, _) in kernels["kernels"].items()
        }
        return result | {"text_bytes": result["stages"][0]["bytes_in"], "checked": True, "kernel_gb_s": rates}

    def check(self, stages: list[str], output: str, file: Path) -> None:
        tables = []
        for device in (self.args.device, "cpu"):
            measure(*self.command(stages, output, device, file))
            tables.append(pq.read_table(self.out / "data" / file.name))
        found, expected = tables
        for name in expected.column_names:
            if pa.types.is_floating(expected[name].type) and len(found) == len(expected):
                agree = np.allclose(found[name], expected[name], rtol=0, atol=SCORE_TOLERANCE, equal_nan=True)
            else:
                agree = found[name] == expected[name]
            if not agree:
                sys.exit(f"{stages}: `{name}` of {file} differs from the CPU's")

    def cost_of_where(self) -> Result:
        """The two jobs take turns, because a host's speed drifts by more than the cost."""
        source = Inputs(self.args.corpus, self.work / "inputs", self.args.files).get("snappy")
        jobs = {"without": [TOKENIZE], "with": [METADATA, TOKENIZE]}
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(self.args.turns + 1):
            for name, stages in jobs.items():
                times[name].append(measure(*self.command(stages, COLUMNS, self.args.device, source))["wall_s"])
        # The first run of each fills the kernel cache.
        return {
            name: {"mean_s": statistics.mean(runs), "error_s": statistics.stdev(runs) / len(runs) ** 0.5}
            for name, (_, *runs) in times.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "data", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", default=",".join([*JOBS, "where"]))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--files", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--turns", type=int, default=10, help="for the job `where`")
    parser.add_argument("--work", type=Path, default=Path("/dev/shm/rocpipe-bench"), help="its inputs are kept")
    parser.add_argument("--json", type=Path, help="write every figure here")
    args = parser.parse_args()

    bench, results = Bench(args), {}
    for name in args.jobs.split(","):
        result = results[name] = bench.cost_of_where() if name == "where" else bench.run(*JOBS[name])
        if name == "where":
            print(name, *(f"| {job} {time['mean_s']:.3f} ± {time['error_s']:.3f} s" for job, time in result.items()))
        else:
            print(row(name, result), f"| keeps {result['rows_out'] / result['rows_in']:.1%} of the rows", flush=True)
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    remove(bench.out)


if __name__ == "__main__":
    main()
