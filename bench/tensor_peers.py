#!/usr/bin/env python3
"""The scripts that people would write without rocpipe, Parquet to Parquet. Each prints one JSON object.

tensor_peers.py model2vec MODEL IN OUT                 text to embeddings
tensor_peers.py processes|threads WEIGHTS IN OUT       a linear layer, then an L1 residual, with PyTorch
"""

import functools
import json
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

CORES = len(os.sched_getaffinity(0))
# Small enough for the decoded values to stay in cache. A worker's copy and kernels hide behind the others' decoding.
BATCH_ROWS = 4096
TOLERANCE = 100.0


@functools.cache
def load_model(folder: Path) -> Any:
    from model2vec import StaticModel

    return StaticModel.from_pretrained(folder)


def embed(folder: Path, out: Path, file: Path) -> int:
    table = pq.read_table(file, columns=["id", "text"], use_threads=False)
    vectors = load_model(folder).encode(table["text"].to_pylist())
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    pq.write_table(
        pa.table({"id": table["id"], "y": column}), out / file.name, compression="none", use_dictionary=False
    )
    return len(table)


@functools.cache
def load_layer(path: Path) -> Any:
    from safetensors.torch import load_file

    return load_file(path, device="cuda")


def residuals(weights: Path, out: Path, file: Path) -> int:
    import torch

    def on_device(column: pa.Array) -> Any:
        return torch.from_numpy(column.flatten().to_numpy()).view(len(column), -1).to("cuda", non_blocking=True)

    layer, ids, parts = load_layer(weights), [], []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in pq.ParquetFile(file, memory_map=True).iter_batches(BATCH_ROWS, use_threads=False):
            projected = torch.nn.functional.linear(on_device(batch["embedding"]), layer["weight"], layer["bias"])
            parts.append((projected - on_device(batch["reference"])).abs().sum(1))
            ids.append(batch["id"])
        residual = torch.cat(parts).cpu().numpy()
    table = pa.table({"id": pa.chunked_array(ids), "y_max": residual, "y_ok": residual <= TOLERANCE})
    pq.write_table(table, out / file.name, compression="none")
    return len(table)


def main(peer: str, model: Path, source: Path, out: Path) -> None:
    out.mkdir()
    # PyTorch warns that Arrow's buffers are read-only, and we only read them.
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1")
    # Imported once, before the workers fork.
    __import__("model2vec" if peer == "model2vec" else "torch")
    work = functools.partial(embed if peer == "model2vec" else residuals, model, out)
    files = sorted(source.glob("*.parquet"))
    if peer == "threads":
        load_layer(model)
        with ThreadPoolExecutor(CORES) as threads:
            rows = sum(threads.map(work, files))
    else:
        with multiprocessing.get_context("fork").Pool(CORES) as processes:
            rows = sum(processes.imap_unordered(work, files))
    print(json.dumps({"rows_out": rows}))


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
