#!/usr/bin/env python3
"""Check that the peak stays within --memory plus 10%, on inputs and outputs of many shapes.

    memory.py ROCPIPE CORPUS_DIR TOKENIZERS_DIR [--cases NAME,...] [--device DEVICE]

The peak is the kernel's count of resident memory, less what `rocpipe check` gives for models and the GPU runtime.
The exit status is 1 if a case goes over.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from measure import measure

MIB = 1 << 20
PACKED = 'shuffle = { seed = 1 }\npack = { length = 4096, mode = "best_fit" }'
TEMPLATE = Path(__file__).resolve().parents[1] / "sample-data/chat-model/chat_template.jinja"
WITH_TEXT = 'columns = ["text", "input_ids"]'


@dataclass(frozen=True)
class Case:
    layout: str
    memories: tuple[int, ...]
    output: str = ""
    tokenizer: str = "gpt2"


CASES = {
    "plain": Case("parquet", (128, 512)),
    "llama3_zstd": Case("parquet", (128,), 'compression = "zstd"', "llama3"),
    "text_written": Case("parquet", (128, 512), WITH_TEXT),
    "packed": Case("parquet", (128, 512), PACKED),
    "text_shuffled": Case("parquet", (128, 256), WITH_TEXT + "\nshuffle = { seed = 1 }"),
    "json_lines": Case("jsonl", (128, 512)),
    "short_rows": Case("lines", (128,), PACKED),
    "rows_of_5mb": Case("rows_of_5mb", (128, 256), PACKED),
    "rows_of_20mb": Case("rows_of_20mb", (256,), PACKED),
    "huge_rows_written": Case("rows_of_20mb", (256, 512), WITH_TEXT),
    "huge_json_lines": Case("json_rows_of_20mb", (256, 512), PACKED),
    "large_pages": Case("large_pages", (512,)),
    "repeated_text": Case("dictionary", (128,)),
    "chat": Case("chat", (128, 512)),
    "chat_packed": Case("chat", (128, 256), PACKED),
    "vectors": Case("vectors", (128, 512)),
}


def write_input(layout: str, corpus: pa.Table, folder: Path) -> int:
    """Writes four files of one layout, and returns their rows."""
    table, options = corpus, {"row_group_size": 1000, "use_dictionary": False}
    if layout == "lines":
        lines = "\n".join(corpus["text"].to_pylist()).split("\n")
        table, options = pa.table({"text": lines}), {}
    elif "rows_of_" in layout:
        size = int(layout.rpartition("_")[2].removesuffix("mb")) * 1_000_000
        text = "".join(corpus["text"].to_pylist()).encode()
        rows = [text[start : start + size].decode(errors="ignore") for start in range(0, len(text), size)]
        table, options = pa.table({"text": rows}), {"write_batch_size": 1, "use_dictionary": False}
    elif layout == "large_pages":
        options = {"data_page_size": 100 * MIB, "max_rows_per_page": len(table), "use_dictionary": False}
    elif layout == "dictionary":
        document = corpus["text"][0].as_py().ljust(8000)[:8000]
        table = pa.table({"text": pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), [document])})
        options = {}
    elif layout == "chat":
        exchanges = [
            zip(("user", "assistant"), (text[:200], text[200:8000]), strict=True) for text in corpus["text"].to_pylist()
        ]
        table = pa.table({"messages": [[{"role": role, "content": text} for role, text in it] for it in exchanges]})
    elif layout == "vectors":
        values = np.random.default_rng(1).random(25_000 * 1024, np.float32)
        table, options = pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, 1024)}), {}

    folder.mkdir()
    first = folder / ("0.jsonl.zst" if layout.startswith("json") else "0.parquet")
    if layout.startswith("json"):
        with pa.output_stream(first) as file:
            for row in table.to_pylist():
                file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    else:
        pq.write_table(table, first, write_statistics=False, **options)
    for copy in range(1, 4):
        shutil.copy(first, folder / f"{copy}{first.name[1:]}")
    return 4 * len(table)


def pipeline_text(case: Case, tokenizers: Path) -> str:
    stage = 'op = "normalize"\ninput = "vector"\noutput = "unit"'
    if case.layout != "vectors":
        tokenizer = json.dumps(str(tokenizers.resolve() / f"{case.tokenizer}.json"))
        stage = f'op = "tokenize"\ninput = "text"\noutput = "input_ids"\ntokenizer = {tokenizer}'
    if case.layout == "chat":
        keys = f'input = "messages"\nlabels = "labels"\ntemplate = {json.dumps(str(TEMPLATE))}'
        stage = f'op = "chat"\n{keys}\noutput = "input_ids"\ntokenizer = {tokenizer}'
    return f'[input]\npath = "{case.layout}"\n[[stage]]\n{stage}\n[output]\npath = "out"\n{case.output}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("rocpipe", "corpus", "tokenizers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    corpus = pq.read_table(min(args.corpus.glob("*.parquet")), columns=["text"])
    rows: dict[str, int] = {}
    model_bytes: dict[str, int] = {}
    over = []
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for name in args.cases.split(","):
            case = CASES[name]
            if case.layout not in rows:
                rows[case.layout] = write_input(case.layout, corpus, work / case.layout)
            (work / "pipeline.toml").write_text(pipeline_text(case, args.tokenizers))
            for memory in case.memories:
                flags = [str(work / "pipeline.toml"), "--json", "--device", args.device]
                flags += ["--memory", f"{memory}MiB", "--threads", "16"]
                outside = measure(args.rocpipe, "check", *flags)["memory"]
                report = measure(args.rocpipe, "run", *flags)
                shutil.rmtree(work / "out")
                if report["rows_in"] != rows[case.layout]:
                    sys.exit(f"{name}: {report['rows_in']} rows of {rows[case.layout]} were read")
                if case.layout not in ("vectors", "chat"):
                    # A tokenizer's size does not depend on the input, so neither may the figure that `check` gives.
                    usual = model_bytes.setdefault(case.tokenizer, outside["models"])
                    if not usual / 2 < outside["models"] < usual * 2:
                        sys.exit(f"{name}: check gives {outside['models']} bytes for a tokenizer that had {usual}")
                apart = (outside["models"] + outside["gpu_runtime"]) / MIB
                peak = report["peak_bytes"] / MIB - apart
                share = f"{peak:.0f} MiB of {memory} ({peak / memory:.0%})"
                print(f"{name} | {share} | {apart:.0f} MiB apart | {report['wall_s']:.1f} s", flush=True)
                if peak > 1.1 * memory:
                    over.append(f"{name}: {share}")
    sys.exit("\n".join(over) or None)


if __name__ == "__main__":
    main()
