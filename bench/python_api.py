#!/usr/bin/env python3
"""Time the Python package: `stream` to a reader that discards it, and the models beside their forward pass alone.

    python_api.py stream CORPUS.xz TOKENIZER.json [--copies N]
    python_api.py models CORPUS.xz MODEL [--seconds S] [--jobs NAME,...]

MODEL is all-MiniLM-L6-v2's name or folder. Only its configuration and tokenizer are read: the weights are random.
Run it with a Python that has rocpipe, PyTorch and sentence-transformers.
"""

import argparse
import json
import math
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import travel
from measure import measure, median

READER = """
import json, sys, rocpipe
stream = rocpipe.stream(json.loads(sys.argv[1]), memory=sys.argv[2])
rows = sum(len(batch) for batch in stream)
print(json.dumps({**stream.report, "rows_read": rows}))
"""
# By name: the class, its dtype, and whether the rows are only the documents' first 20 to 600 characters.
MODEL_JOBS = {
    "embedder": ("Embedder", "float32", False),
    "embedder_half": ("Embedder", "float16", False),
    "embedder_half_short": ("Embedder", "float16", True),
    "classifier_half": ("Classifier", "float16", False),
}
# FineWeb-Edu's classifier is a BERT of this shape, with one output.
CLASSIFIER_SHAPE = {"hidden_size": 768, "num_hidden_layers": 12, "intermediate_size": 3072, "num_labels": 1}
BATCH_TOKENS = 65_536
PEER_ROWS = 4096


def time_stream(args: argparse.Namespace, table: pa.Table) -> None:
    from tokenizers import Tokenizer

    import rocpipe

    folder, tokenizer = args.work / "text", str(Path(args.model).resolve())
    travel.write_copies(table, folder, args.copies)
    stage = {"op": "tokenize", "input": "text", "output": "input_ids", "tokenizer": tokenizer, "special_text": "match"}
    pipeline = {"input": {"path": str(folder)}, "stage": [stage], "output": {"columns": ["id", "input_ids"]}}
    text_bytes = args.copies * pc.sum(pc.binary_length(table["text"])).as_py()

    texts = table["text"].take(travel.order(len(table), 0))
    with rocpipe.stream(pipeline) as stream:
        found = next(stream)["input_ids"].to_pylist()
    theirs = Tokenizer.from_file(tokenizer).encode_batch_fast(texts[: len(found)].to_pylist(), add_special_tokens=False)
    if found != [encoding.ids for encoding in theirs]:
        sys.exit("the first batch's ids differ from those of `tokenizers`")

    packed = {**pipeline, "output": {"pack": {"length": 4096}}}
    for name, job, memory in [("ids", pipeline, "3GiB"), ("ids", pipeline, "1GiB"), ("packed", packed, "3GiB")]:
        result = median([measure(sys.executable, "-c", READER, json.dumps(job), memory) for _ in range(args.runs)])
        if (result["rows_in"], result["rows_read"]) != (args.copies * len(table), result["rows_out"]):
            sys.exit(f"{name}: rows are missing")
        in_call, whole = (text_bytes / result[key] / 1e9 for key in ("seconds", "wall_s"))
        print(
            f"{name} in {memory} on {result['device']}: {in_call:.1f} GB/s from the call, {whole:.1f} for the process,"
        )
        print(f"  {result['all_s']} s, peak {result['peak_bytes'] / 2**30:.2f} GiB, {result['time']}", flush=True)


def save_random_model(source: str, kind: str, folder: Path) -> None:
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    is_embedder = kind == "Embedder"
    config = transformers.AutoConfig.from_pretrained(source, **({} if is_embedder else CLASSIFIER_SHAPE))
    loader = transformers.AutoModel if is_embedder else transformers.AutoModelForSequenceClassification
    loader.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source, model_max_length=512).save_pretrained(folder)
    if is_embedder:
        transformer = Transformer(str(folder), max_seq_length=256)
        modules = [transformer, Pooling(config.hidden_size), Normalize()]
        SentenceTransformer(modules=modules, device="cpu").save(str(folder))


def best_seconds(work: Callable[[], Any], runs: int) -> float:
    """The first run only warms up."""
    import torch

    times = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        with torch.inference_mode():
            work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def forward_alone(folder: Path, kind: str, dtype: str, texts: list[str]) -> tuple[float, np.ndarray]:
    """Rows a second for batches that are sorted, padded and on the device already, and the first rows' logits."""
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = transformers.AutoModel if kind == "Embedder" else transformers.AutoModelForSequenceClassification
    network = loader.from_pretrained(folder, dtype=getattr(torch, dtype)).to(device).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows, batches = sorted(tokenizer(texts, truncation=True)["input_ids"], key=len, reverse=True), []
    while rows:
        count = BATCH_TOKENS // len(rows[0])
        batch, rows = tokenizer.pad({"input_ids": rows[:count]}, return_tensors="pt").to(device), rows[count:]
        batches.append({"input_ids": batch["input_ids"]} if batch["attention_mask"].all() else batch)

    def forward() -> None:
        for batch in batches:
            network(**batch)

    with torch.inference_mode():
        first = network(**tokenizer(texts[:256], truncation=True, padding=True, return_tensors="pt").to(device))[0]
    return len(texts) / best_seconds(forward, 2), first.float().cpu().numpy()


def time_model(args: argparse.Namespace, table: pa.Table, name: str) -> None:
    import torch
    from sentence_transformers import SentenceTransformer

    kind, dtype, is_short = MODEL_JOBS[name]
    folder, inputs, out = args.work / kind, args.work / "model-input", args.work / "out"
    if not folder.exists():
        save_random_model(args.model, kind, folder)
    if is_short:
        lengths = np.random.default_rng(0).integers(20, 600, len(table))
        table = table.set_column(
            1, "text", [[text[:n] for text, n in zip(table["text"].to_pylist(), lengths, strict=True)]]
        )
    texts = table["text"].take(travel.order(len(table), 0)).to_pylist()
    forward, expected = forward_alone(folder, kind, dtype, texts)
    peer = ""
    if kind == "Embedder":
        theirs = SentenceTransformer(str(folder), model_kwargs={"dtype": getattr(torch, dtype)})
        some = texts[:PEER_ROWS]
        small, large = (len(some) / best_seconds(partial(theirs.encode, some, batch_size=n), 1) for n in (32, 256))
        expected, peer = theirs.encode(texts[:256]), f"; encode {small:,.0f} in batches of 32, {large:,.0f} of 256"

    print(f"{name}, rows/s: forward {forward:,.0f}{peer}", flush=True)
    copies = math.ceil(args.seconds * forward / len(table))
    travel.write_copies(table, inputs, copies)
    (args.work / "model.toml").write_text(
        f'[[stage]]\nop = "python"\nfunction = "rocpipe.models:{kind}"\ninputs = ["text"]\n'
        f'args = {{ model = "{kind}", dtype = "{dtype}" }}\noutputs = {{ values = "list<float32>" }}\n'
        '[output]\ncolumns = ["id", "values"]\n'
    )
    command = ("-m", "rocpipe", "run", args.work / "model.toml", "--input", inputs, "--output", out, "--json")
    result = measure(sys.executable, *command)
    found = np.array(pq.read_table(out / "data/part-0000.parquet")["values"][:256].to_pylist())
    difference = np.abs(found - expected).max()
    if result["rows_out"] != copies * len(table) or not difference < (1e-4 if dtype == "float32" else 1e-2):
        sys.exit(f"{name}: {result['rows_out']} rows, which differ from the peer's by {difference}")
    device = result["stages"][0]["model_device"]
    whole, running = result["rows_out"] / result["wall_s"], result["rows_out"] / result["time"]["stream"]
    print(f"  on {device}: {whole:,.0f} ({whole / forward:.0%}) over the process's {result['wall_s']:.1f} s;", end=" ")
    print(f"{running:,.0f} ({running / forward:.0%}) once started; {result['rows_out']:,} rows;", end=" ")
    print(f"largest difference {difference:.1e}; peak {result['peak_bytes'] / 2**30:.1f} GiB", flush=True)
    shutil.rmtree(inputs)
    shutil.rmtree(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["stream", "models"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rows", type=int, help="use only so many of the corpus's documents")
    parser.add_argument("--seconds", type=float, default=90, help="how long each model's forward passes should take")
    parser.add_argument("--jobs", default=",".join(MODEL_JOBS))
    parser.add_argument(
        "--work", type=Path, default=Path("/dev/shm/rocpipe-python"), help="a folder to make and remove"
    )
    args = parser.parse_args()
    table = travel.load(args.corpus).slice(0, args.rows)
    args.work.mkdir()
    try:
        if args.what == "stream":
            time_stream(args, table)
        else:
            for name in args.jobs.split(","):
                time_model(args, table, name)
    finally:
        shutil.rmtree(args.work)


if __name__ == "__main__":
    main()
