#!/usr/bin/env python3
"""Time shuffling and mixing on 17 GB of text, under a small --memory, and from 10,000 inputs to 1,000 files.

    training_set.py ROCPIPE CORPUS.xz TOKENIZERS_DIR [--sections NAME,...] [--runs N] [--json FILE]

    documents    a small mix, whose ids are compared with those of `tokenizers`, and whose rows with the CPU's
    speed        each of --jobs, after one run of the plain job to warm up
    files        --inputs to --outputs under `ulimit -n 1024`, in one run for `scatter` and one for `write`
    memory       a global shuffle of each of --multiples times --memory, once

Times are of whole processes, and rates count the input's text. The exit status is 1 if a check fails or a peak is over
--memory plus 10%, but not if a job is slow. It needs about 45 GB in --work.
"""

import argparse
import contextlib
import json
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tokenizers import Tokenizer

import training_set_checks as checks
import travel
from filters import TOKENIZE
from headline import CHECKED_BYTES, COLUMNS, PACK, remove, row
from inputs import ORDERS, Inputs
from jobs import Job, arguments, print_passes, run_all
from measure import Result, measure
from memory import MIB

SECTIONS = ("documents", "speed", "files", "memory")
BEST_FIT = PACK.format("best_fit")
JOBS = ("plain", "within_files", "global", "global_256", "mix", "text")
OPEN_FILES = 1024
SAMPLE_SECONDS = 0.005


def global_shuffle(files: int | None = None) -> str:
    count = f", files = {files}" if files else ""
    return f'shuffle = {{ seed = 1, scope = "global"{count} }}'


def divide(files: list[Path]) -> dict[str, list[Path]]:
    """The files of each input of the mix."""
    quarter = len(files) // 4
    return {"sampled": files[quarter:], "repeated": files[:quarter]}


def mix(files: list[Path], tokens: int) -> str:
    """The last keys of `[output]`, and the `[[input]]` tables."""
    fractions = ", ".join(f"{split} = 0.01" for split in checks.HELD_OUT)
    text = f"mix = {{ tokens = {tokens} }}\nsplit = {{ {fractions} }}\n"
    for name, paths in divide(files).items():
        listed = json.dumps(list(map(str, paths)), ensure_ascii=False)
        text += f'[[input]]\nname = "{name}"\nweight = {checks.WEIGHTS[name]}\npath = {listed}\n'
    return text


def deal(table: pa.Table, rows: np.ndarray, count: int, folder: Path) -> list[Path]:
    """Writes those rows to `count` files."""
    folder.mkdir()
    files = [folder / f"{index:05}.parquet" for index in range(count)]

    def write(path: Path, share: np.ndarray) -> None:
        pq.write_table(table.take(share), path, use_dictionary=False, write_statistics=False)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, files, np.array_split(rows, count)))
    return files


def measure_with_few_files(command: list[str | Path], pid_file: Path) -> Result:
    """Adds `open_files`, the most that were seen. The limit is a hard one too, so the process cannot raise it."""
    pid_file.write_text("")
    script, most = f'ulimit -n {OPEN_FILES} && echo $$ > "$0" && exec "$@"', 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(measure, "sh", "-c", script, pid_file, *command)
        while wait([running], SAMPLE_SECONDS).not_done:
            if pid := pid_file.read_text().strip():
                # The process may have just ended.
                with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                    most = max(most, len(os.listdir(f"/proc/{pid}/fd")))
    return running.result() | {"open_files": most}


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.out = args, work, work / "out"
        self.device = ("--device", args.device)
        shutil.copyfile(args.tokenizers / "gpt2.json", work / "gpt2.json")
        self.corpus = Inputs(args.corpus, work, args.copies).table
        self.bytes_a_copy = int(pc.sum(pc.binary_length(self.corpus["text"])).as_py())
        self.warm = False
        self.plain_seconds: float | None = None

    def job(self, *output: str) -> Job:
        return Job(self.args.rocpipe, self.work, [TOKENIZE], "\n".join(output))

    @cached_property
    def tokens_a_copy(self) -> int:
        """By the plain job. Ask before making another job, since all share one pipeline file and one output."""
        return int(self.job(COLUMNS).run(self.copies(1), *self.device)["tokens"])

    def copies(self, count: int) -> list[Path]:
        """The files of headline.py's plain job, but in only a few orders, which take less time to write."""
        folder, orders = self.work / "copies", min(count, ORDERS)
        files = [folder / f"part-{copy:04}.parquet" for copy in range(count)]
        if not files[orders - 1].exists():
            travel.write_copies(self.corpus, folder, orders)
        missing = [copy for copy, file in enumerate(files) if not file.exists()]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda copy: shutil.copyfile(files[copy % ORDERS], files[copy]), missing))
        return files

    def report(self, name: str, result: Result, copies: int, faults: list[str], *remarks: str) -> Result:
        result |= {"text_bytes": copies * self.bytes_a_copy, "faults": faults, "checked": not faults}
        print(row(name, result), f"on {result['device']}", *remarks, sep=" | ")
        print_passes(result, copies * len(self.corpus))
        return result

    def documents(self) -> Result:
        order = travel.order(len(self.corpus), 0)
        rows = order[np.cumsum(pc.binary_length(self.corpus["text"]).take(order)) < CHECKED_BYTES]
        files = deal(self.corpus, rows, 8, self.work / "documents")
        tokenizer = Tokenizer.from_file(str(self.work / "gpt2.json"))
        tokenizer.encode_special_tokens = True
        expected = {
            (f"{name}/{file.name}", number): encoding.ids
            for name, paths in divide(files).items()
            for file in paths
            for number, encoding in enumerate(
                tokenizer.encode_batch_fast(pq.read_table(file)["text"].to_pylist(), add_special_tokens=False)
            )
        }
        tokens = sum(map(len, expected.values()))

        job = self.job(BEST_FIT, global_shuffle(3), "provenance = true", mix(files, tokens))
        result = job.run([], *self.device)
        faults = checks.check_mix(self.out, result, tokens) + checks.check_documents(self.out, result, expected)
        written = {file: pq.read_table(file) for file in checks.data_files(self.out / "data")}
        job.run([], "--device", "cpu", "--threads", "1", "--memory", "128MiB")
        if written != {file: pq.read_table(file) for file in checks.data_files(self.out / "data")}:
            faults.append("the rows differ from those of one thread of the CPU")
        verdict = "not as expected" if faults else "the ids of `tokenizers`, and the rows of one thread of the CPU"
        print(f"documents | {len(expected):,} with {tokens:,} tokens | on {result['device']} | {verdict}")
        return result | {"faults": faults}

    def speed(self, name: str) -> Result:
        copies, runs = self.args.copies, self.args.runs
        files, tokens = self.copies(copies), copies * self.tokens_a_copy
        if not self.warm:
            self.job(COLUMNS).run(files, *self.device)
            self.warm = True

        remarks = []
        if name == "text":
            job = Job(self.args.rocpipe, self.work, [], f'columns = ["id", "text"]\n{global_shuffle()}')
            result = job.run(files, *self.device)
            faults = checks.check_text(self.out, self.corpus, copies)
        elif name == "mix":
            result = self.job(BEST_FIT, global_shuffle(), mix(files, tokens)).run([], *self.device, runs=runs)
            faults = checks.check_mix(self.out, result, tokens)
            for entry in result["mix"]:
                remarks.append(f"{entry['name']}: {entry['tokens_taken'] / tokens:.3%}, {entry['epochs']:.2f} epochs")
        else:
            output = {
                "plain": [COLUMNS],
                "within_files": [BEST_FIT, "shuffle = { seed = 1 }"],
                "global": [BEST_FIT, global_shuffle()],
                "global_256": [BEST_FIT, global_shuffle(256)],
            }
            result = self.job(*output[name]).run(files, *self.device, runs=runs)
            faults = checks.check_tokens(self.out, tokens)

        if name == "plain":
            self.plain_seconds = result["wall_s"]
        elif self.plain_seconds:
            result["share_of_plain"] = self.plain_seconds / result["wall_s"]
            remarks.append(f"{result['share_of_plain']:.0%} of the plain rate")
        return self.report(name, result, copies, faults, f"{result['files_done']} files", *remarks)

    def files(self) -> Result:
        inputs, outputs, documents = self.args.inputs, self.args.outputs, len(self.corpus)
        # A tenth of the corpus, or as much as gives every input a row.
        copies = max(round(self.args.copies / 10), -(-inputs // documents))
        tokens, source = copies * self.tokens_a_copy, self.work / "many"
        deal(self.corpus, np.concatenate([travel.order(documents, copy) for copy in range(copies)]), inputs, source)

        remove(self.out)
        command = self.job(BEST_FIT, global_shuffle(outputs)).command("run", [source], *self.device)
        scatter = measure_with_few_files([*command, "--pass", "scatter"], self.work / "pid")
        scratch = sum(path.is_file() for path in (self.out / "_rocpipe/passes").rglob("*"))
        in_all = sum(path.is_file() for path in self.out.rglob("*"))
        write = measure_with_few_files(command, self.work / "pid")
        faults = checks.check_tokens(self.out, tokens) + checks.differs("files", write["files_done"], outputs)
        remove(source)

        print(
            f"files | {inputs:,} to {outputs:,} | {copies * self.bytes_a_copy / 1e9:.2f} GB"
            f" | {scatter['wall_s'] + write['wall_s']:.2f} s | {'not checked' if faults else 'checked'}"
            f" | on {scatter['device']} | {scratch:,} scratch objects, {in_all:,} with the records"
        )
        runs = {"scatter": scatter, "write": write}
        for name, result in runs.items():
            peak = f"{result['peak_bytes'] / MIB:.0f} MiB"
            print(f"  {name} | {result['wall_s']:.2f} s | {peak} | {result['open_files']} files seen open")
        return {**runs, "scratch_objects": scratch, "objects": in_all, "faults": faults}

    def memory(self, multiple: float) -> Result:
        limit = self.args.memory * MIB
        copies = max(1, round(multiple * limit / self.bytes_a_copy))
        files, tokens = self.copies(copies), copies * self.tokens_a_copy
        job, flags = self.job(BEST_FIT, global_shuffle()), (*self.device, "--memory", f"{self.args.memory}MiB")
        remove(self.out)
        outside = measure(*job.command("check", files, *flags))["memory"]
        result = job.run(files, *flags)
        faults = checks.check_tokens(self.out, tokens)

        result["apart_bytes"] = apart = outside["models"] + outside["gpu_runtime"]
        peak, text = result["peak_bytes"] - apart, copies * self.bytes_a_copy
        if peak > 1.1 * limit:
            faults.append(f"the peak is {peak / limit:.0%} of --memory")
        size = f"{text / 1e9:.2f} GB, {text / limit:.1f} times --memory"
        share = f"{peak / MIB:.0f} MiB of {self.args.memory} ({peak / limit:.0%}), {apart / MIB:.0f} apart"
        return self.report("memory", result, copies, faults, size, f"{result['wall_s'] / text * 1e9:.2f} s a GB", share)

    def run(self, name: str) -> Result:
        if name in JOBS:
            return self.speed(name)
        if name.startswith("memory_"):
            return self.memory(float(name.removeprefix("memory_")))
        return self.documents() if name == "documents" else self.files()


def main() -> None:
    parser = arguments(__doc__)
    for name in ("corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sections", default=",".join(SECTIONS))
    parser.add_argument("--jobs", default=",".join(JOBS), help=f"of {', '.join(JOBS)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3, help="of each of --jobs but text, which runs once")
    parser.add_argument("--inputs", type=int, default=10_000)
    parser.add_argument("--outputs", type=int, default=1_000)
    parser.add_argument("--memory", type=int, default=128, help="in MiB")
    parser.add_argument("--multiples", type=lambda text: list(map(float, text.split(","))), default="1,10,100")
    args = parser.parse_args()
    sections, jobs = args.sections.split(","), args.jobs.split(",")
    if not (set(sections) <= set(SECTIONS) and set(jobs) <= set(JOBS)):
        parser.error(f"the sections are {', '.join(SECTIONS)}, and the jobs {', '.join(JOBS)}")
    if args.copies < 4 or min(args.runs, args.inputs, args.outputs) < 1:
        parser.error("--copies must be at least 4, and --runs, --inputs and --outputs at least 1")
    parts = {"speed": jobs, "memory": [f"memory_{multiple:g}" for multiple in args.multiples]}
    names = [name for section in sections for name in parts.get(section, [section])]

    start = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
            run_all(names, Bench(args, Path(work)).run, args.json)
    finally:
        print(f"in all | {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
