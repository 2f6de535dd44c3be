#!/usr/bin/env python3
"""Check and time the GPU's tokenizer kernels, for each tokenizer that make_tokenizers.py writes, and for a trie.

    tokenizers_gpu.py ROCPIPE CORPUS_DIR TOKENIZERS_DIR [--only NAME,...] [--steps exact,speed,hard] [--json FILE]

exact: the first file's ids against Hugging Face `tokenizers`; the trie's against a plain loop and the CPU back end.
speed: all files with one slot. `kernels` sums the tokenizer's launches and fills, by the device's clock. `stage` has
       the waits for the host too, which other slots fill in a real run. `start s` is the time to load the
       tokenizer, open the device and build the tables, and `on host %` the share of the text that the CPU encoded.
hard:  rows made to be slow, against the CPU back end. The time is the stage's.
"""

import argparse
import json
import random
import shutil
import string
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from measure import Result, profile

TRIE = "trie"
BYTE_LEVEL = "gpt2,pythia,modernbert,smollm2,llama3,llama4,qwen,qwen35,tekken,deepseek,kimi"
NAMES = f"{BYTE_LEVEL},mistral_sp,gemma3,bert,t5,xlmr,{TRIE}"
HOST_ROWS = "rows_tokenized_on_host"
HOST_BYTES = "bytes_tokenized_on_host"
# The plain loop is Python, so it reads only so many of the rows.
LOOPED_ROWS = 200


def text_bytes(file: Path) -> int:
    return int(pc.sum(pc.binary_length(pq.read_table(file, columns=["text"])["text"])).as_py())


def hard_rows(ordinary: list[str]) -> list[str]:
    letters = "".join(random.Random(1).choices(string.ascii_lowercase, k=1 << 20))
    long_row = "\n".join(ordinary).encode()[:64_000_000].decode(errors="ignore")
    # These words are the longest that one thread takes under Unigram.
    words = " ".join(letters[at : at + 4000] for at in range(0, len(letters), 4000))
    return ["^" * 1_000_000, letters, " " * (1 << 20), words, long_row]


def greedy(tokens: dict[bytes, int], text: bytes) -> list[int]:
    ids, at, longest = [], 0, max(map(len, tokens))
    while at < len(text):
        size = next((size for size in range(longest, 0, -1) if text[at : at + size] in tokens), 0)
        ids.append(tokens[text[at : at + size]] if size else 1)
        at += max(size, 1)
    return ids


def differing_rows(found: pa.ChunkedArray, expected: pa.ChunkedArray) -> int:
    if found.equals(expected):
        return 0
    return sum(ours != theirs for ours, theirs in zip(found, expected, strict=True))


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args = args
        self.work = work
        self.files = sorted(args.corpus.glob("*.parquet"))
        self.texts: list[str] = pq.read_table(self.files[0], columns=["text"])["text"].to_pylist()
        with ThreadPoolExecutor() as pool:
            self.text_bytes = sum(pool.map(text_bytes, self.files))
        pq.write_table(pa.table({"text": hard_rows(self.texts)}), work / "hard.parquet")

        # Llama 3's tokens, as far as they are whole characters and short enough for the plain loop.
        source = Tokenizer.from_file(str(args.tokenizers / "llama3.json"))
        tokens = source.decode_batch([[token] for token in range(source.get_vocab_size())])
        self.trie_tokens = [token for token in tokens if token and "\ufffd" not in token and len(token) <= 24]
        (work / f"{TRIE}.json").write_text(json.dumps(self.trie_tokens))

    def tokenizer(self, name: str) -> Path:
        return (self.work if name == TRIE else self.args.tokenizers).resolve() / f"{name}.json"

    def run(self, name: str, source: Path, column: str, device: str) -> Result:
        stage = f'op = "tokenize"\ninput = "text"\noutput = "ids"\ncount = "n"\ntokenizer = "{self.tokenizer(name)}"'
        pipeline, out = self.work / "pipeline.toml", self.work / "out"
        pipeline.write_text(f'[[stage]]\n{stage}\n[output]\ncolumns = ["{column}"]\n')
        shutil.rmtree(out, ignore_errors=True)
        flags: list[str | Path] = ["--input", source, "--output", out, "--device", device, "--slots", "1", "--json"]
        return profile(self.args.rocpipe, "run", pipeline, *flags)

    def ids(self, name: str, source: Path, device: str) -> tuple[Result, pa.ChunkedArray]:
        report = self.run(name, source, "ids", device)
        return report, pq.read_table(self.work / "out" / "data")["ids"].cast(pa.list_(pa.int32()))

    def reference(self, name: str) -> pa.ChunkedArray:
        if name == TRIE:
            tokens = {token.encode(): index for index, token in enumerate(self.trie_tokens)}
            looped = [greedy(tokens, text.encode()) for text in self.texts[:LOOPED_ROWS]]
            rest = self.ids(name, self.files[0], "cpu")[1][LOOPED_ROWS:]
            return pa.chunked_array(chain([looped], rest.chunks), pa.list_(pa.int32()))
        tokenizer = Tokenizer.from_file(str(self.tokenizer(name)))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        encodings = tokenizer.encode_batch_fast(self.texts, add_special_tokens=False)
        return pa.chunked_array([[encoding.ids for encoding in encodings]], pa.list_(pa.int32()))

    def exact(self, name: str) -> Result:
        report, found = self.ids(name, self.files[0], self.args.device)
        return {
            "device": report["stages"][0]["device"],
            "rows": len(found),
            "differing": differing_rows(found, self.reference(name)),
            "on host": report["counters"].get(HOST_ROWS, 0),
        }

    def speed(self, name: str) -> Result:
        report = self.run(name, self.args.corpus, "n", self.args.device)
        stage = report["stages"][0]
        kernels = {k: total for k, (_, total, _) in report["kernels"].items() if k.startswith(("tokenize", "driver"))}
        rates = {"kernels GB/s": sum(kernels.values()), "stage GB/s": stage["seconds"]}
        return {
            "device": stage["device"],
            **{key: round(self.text_bytes / seconds / 1e9, 1) if kernels else "-" for key, seconds in rates.items()},
            "start s": round(report["time"]["startup"], 2),
            "on host %": round(100 * report["counters"].get(HOST_BYTES, 0) / self.text_bytes, 4),
            "slowest": ", ".join(
                f"{k.split('/')[1]} {t / sum(kernels.values()):.0%}" for k, t in [*kernels.items()][:3]
            ),
        }

    def hard(self, name: str) -> Result:
        report, found = self.ids(name, self.work / "hard.parquet", self.args.device)
        return {
            "hard s": round(report["stages"][0]["seconds"], 2),
            "hard differing": differing_rows(found, self.ids(name, self.work / "hard.parquet", "cpu")[1]),
            "hard on host": report["counters"].get(HOST_ROWS, 0),
        }


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default=NAMES, help="default: %(default)s")
    parser.add_argument("--steps", default="exact,speed,hard")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--work", type=Path, default=Path("/dev/shm"), help="where to make a scratch folder")
    parser.add_argument("--json", type=Path, help="write every figure here")
    return parser.parse_args()


def print_row(name: str, cells: list[Any]) -> None:
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    args = arguments()
    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        bench = Bench(args, Path(work))
        steps = {"exact": bench.exact, "speed": bench.speed, "hard": bench.hard}
        for name in args.only.split(","):
            result = {key: value for step in args.steps.split(",") for key, value in steps[step](name).items()}
            if not results:
                print_row("tokenizer", list(result))
                print_row("---", ["---"] * len(result))
            print_row(name, list(result.values()))
            results[name] = result
            if args.json:
                args.json.write_text(json.dumps(results, indent=1))
    if any(result.get("differing") or result.get("hard differing") for result in results.values()):
        sys.exit("some rows differ")
    if args.device != "cpu" and any(result.get("device") == "cpu" for result in results.values()):
        sys.exit("some tokenizers ran on the CPU")


if __name__ == "__main__":
    main()
