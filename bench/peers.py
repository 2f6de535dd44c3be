#!/usr/bin/env python3
"""Parquet in, token Parquet out, as fast as a peer tokenizer plus pyarrow can do it.

    peers.py ENGINE TOKENIZER.json IN_DIR OUT_DIR [none|snappy|zstd|skip] [PROCESSES]

ENGINE is gigatoken, fastokens, hf1 (tokenizers 1.0) or hf0 (tokenizers 0.23). One single-threaded
process a core takes whole files, so IN_DIR needs at least as many files as there are cores.
`skip` writes nothing: the peer's ceiling with a free writer. Prints one JSON line; the clock
covers starting the processes and loading the tokenizer, as it does for a command-line tool.
"""

import itertools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence, Sized
from pathlib import Path

os.environ.update(RAYON_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SCHEMA = pa.schema([("id", pa.string()), ("input_ids", pa.list_(pa.int32()))])

# A batch of text to its flat ids and row offsets.
Encode = Callable[[pa.Array], tuple[np.ndarray, np.ndarray]]


def offsets_of(rows: Sequence[Sized]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum([len(r) for r in rows])])


def gigatoken(path: str) -> Encode:
    import awkward as ak
    import gigatoken

    tokenizer = gigatoken.Tokenizer(path)

    def encode(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        _, offsets, data = text.buffers()
        offsets = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
        chars = ak.contents.NumpyArray(np.frombuffer(data, np.uint8), parameters={"__array__": "char"})
        strings = ak.contents.ListOffsetArray(
            ak.index.Index64(offsets.astype(np.int64)), chars, parameters={"__array__": "string"}
        )
        layout = tokenizer.encode_batch(ak.Array(strings)).layout
        return np.asarray(layout.content.data), np.asarray(layout.offsets.data)

    return encode


def fastokens(path: str) -> Encode:
    from fastokens._native import Tokenizer

    tokenizer = Tokenizer.from_file(path)

    def encode(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        ids, offsets = tokenizer.encode_batch_flat(text.to_pylist(), False)
        return np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.uint64)

    return encode


def hf1(path: str) -> Encode:
    import tokenizers

    tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_file(path).compile()  # type: ignore[attr-defined]  # 1.0 only

    def encode(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        rows = [
            np.from_dlpack(e.ids_dlpack) for e in tokenizer.encode_batch(text.to_pylist(), add_special_tokens=False)
        ]
        return np.concatenate(rows), offsets_of(rows)

    return encode


def hf0(path: str) -> Encode:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(path)

    def encode(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        rows = [e.ids for e in tokenizer.encode_batch_fast(text.to_pylist(), add_special_tokens=False)]
        return np.fromiter(itertools.chain.from_iterable(rows), np.uint32), offsets_of(rows)

    return encode


def work(engine: str, tokenizer: str, files: list[Path], out: Path, codec: str) -> tuple[int, int]:
    pa.set_cpu_count(1)
    encode = {"gigatoken": gigatoken, "fastokens": fastokens, "hf1": hf1, "hf0": hf0}[engine](tokenizer)
    text_bytes = tokens = 0
    for file in files:
        with pq.ParquetWriter(
            out / file.name,
            SCHEMA,
            compression=codec.replace("skip", "none"),
            use_dictionary=False,
            write_statistics=False,
        ) as writer:
            for batch in pq.ParquetFile(file).iter_batches(1000, columns=["id", "text"], use_threads=False):
                ids, offsets = encode(batch["text"])
                text_bytes += pc.sum(pc.binary_length(batch["text"])).as_py()
                tokens += len(ids)
                if codec != "skip":
                    values = ids.view(np.int32) if ids.itemsize == 4 else ids.astype(np.int32)
                    rows = pa.ListArray.from_arrays(offsets.astype(np.int32), values)
                    writer.write_table(pa.table([batch["id"], rows], schema=SCHEMA))
    return text_bytes, tokens


def main(engine: str, tokenizer: str, source: str, folder: str, codec: str = "none", cores: str = "") -> None:
    files, out = sorted(Path(source).glob("*.parquet")), Path(folder)
    processes = min(int(cores or len(os.sched_getaffinity(0))), len(files))
    out.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    with multiprocessing.Pool(processes) as pool:
        jobs = [(engine, tokenizer, files[i::processes], out, codec) for i in range(processes)]
        text_bytes, tokens = map(sum, zip(*pool.starmap(work, jobs, 1), strict=True))
    wall = time.perf_counter() - start
    written = sum(f.stat().st_size for f in out.glob("*.parquet"))
    print(
        json.dumps(
            {
                "engine": engine,
                "codec": codec,
                "processes": processes,
                "text_MB": round(text_bytes / 1e6),
                "tokens": tokens,
                "out_MB": round(written / 1e6),
                "wall_s": round(wall, 2),
                "MB_per_s": round(text_bytes / 1e6 / wall, 1),
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
