#!/usr/bin/env python3
"""The tensor stages side by side with PyTorch, model2vec and NumPy. Every row checks its results against the peer's.

    tensors.py ROCPIPE [--rows NAME,...] [--corpus DIR --tokenizers DIR] [--json FILE]

`sheaf`, `gemm` and `nearest` compare the launches' time on the device, by its own clock, on a batch far larger than
the cache. `stage` is ours with the host's checks of each row too, which other slots hide in a real run.
`vectors` and `model2vec` compare whole processes, Parquet to Parquet. `numpy` compares one core, and needs no GPU.
--corpus is a folder of Parquet files with `id` and `text`. It needs about 15 GB in --work.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

# One core, as a stage has for each batch. The library reads this when it loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from measure import measure, median, profile
from tensor_peers import TOLERANCE

PEERS = Path(__file__).resolve().with_name("tensor_peers.py")
WIDTH, NARROW = 768, 256
# A stage is in the pipeline this many times, so that its first launch, which warms up, counts for little.
REPEATS = 8
# Finds each row's largest residual.
NO_PEER_DOES = "sheaf/summarize"
GEMM = 'op = "gemm"\nweights = "layer.safetensors"'
RANDOM = np.random.default_rng(1)
Array = np.ndarray[Any, Any]


@dataclass
class Figure:
    name: str
    seconds: float
    peer: str
    peer_seconds: float
    amount: float
    unit: str
    stage_seconds: float | None = None

    def __str__(self) -> str:
        ours, theirs = (
            f"{s * 1e3:.3f} ms, {self.amount / s:.2f} {self.unit}" for s in (self.seconds, self.peer_seconds)
        )
        stage = f" | stage {self.stage_seconds * 1e3:.3f} ms" if self.stage_seconds else ""
        return f"{self.name} | {ours} | {self.peer}: {theirs} | {self.peer_seconds / self.seconds:.2f}x{stage}"


def check(name: str, ours: Array, theirs: Array, tolerance: float) -> None:
    """Within `tolerance` of the largest value."""
    error = np.abs(ours.ravel() - theirs.ravel()).max() / np.abs(theirs).max()
    if not error <= tolerance:
        sys.exit(f"{name}: the results differ from the peer's by {error}")


def device_seconds(work: Callable[..., Any], *arguments: Any, runs: int = 5) -> float:
    """The median by events, with all runs queued at once so that the device never waits for Python."""
    import torch

    work(*arguments)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(runs + 1)]
    events[0].record()
    for event in events[1:]:
        work(*arguments)
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(runs))) / 1e3


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work = args, work
        self.weight = RANDOM.standard_normal((NARROW, WIDTH), np.float32) / np.float32(WIDTH**0.5)
        self.bias = RANDOM.standard_normal(NARROW, np.float32)
        save_file({"weight": self.weight, "bias": self.bias}, work / "layer.safetensors")

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def command(self, pipeline: str, source: Path, *flags: str) -> tuple[str | Path, ...]:
        file = self.work / "pipeline.toml"
        file.write_text(pipeline)
        return (self.args.rocpipe, "run", file, "--json", "--input", source, "--output", self.fresh("out"), *flags)

    def run(self, pipeline: str, source: Path) -> float:
        runs = [measure(*self.command(pipeline, source, "--device", self.args.device)) for _ in range(self.args.runs)]
        return float(median(runs)["wall_s"])

    def peer(self, name: str, model: Path, source: Path) -> float:
        command = (sys.executable, PEERS, name, model, source)
        return float(median([measure(*command, self.fresh("peer")) for _ in range(self.args.peer_runs)])["wall_s"])

    def column(self, folder: str, name: str) -> Array:
        column = pq.read_table(min((self.work / folder).glob("*.parquet")), columns=[name])[name].combine_chunks()
        return np.asarray(column if pa.types.is_primitive(column.type) else column.flatten())

    def stage_seconds(self, stage: str, x: Array, device: str | None = None, output: str = "y0") -> tuple[float, float]:
        """One stage's launches, and its whole time, on `x` as one batch. The column `output` is left for checking."""
        cell = pa.binary(x[0].nbytes)
        table = pa.table({"x": pa.FixedSizeBinaryArray.from_buffers(cell, len(x), [None, pa.py_buffer(x)])})
        source = self.work / "x.parquet"
        pq.write_table(table, source, len(x), compression="none", use_dictionary=False, write_statistics=False)
        declared = f'[input.tensors.x]\nshape = {list(x.shape[1:])}\ndtype = "f{8 * x.itemsize}"\n'
        stages = "".join(f'[[stage]]\n{stage}\noutput = "y{i}"\n' for i in range(REPEATS))
        os.environ["ROCPIPE_BATCH_BYTES"] = "2GiB"
        flags = ("--device", device or self.args.device, "--slots", "1", "--threads", "1", "--memory", "64GiB")
        report = profile(*self.command(f'{declared}{stages}[output]\ncolumns = ["{output}"]\n', source, *flags))
        del os.environ["ROCPIPE_BATCH_BYTES"]
        # A kernel that a stage launches once, and BLAS, whose first launch loads its code, count by their median.
        launches = sum(
            count * middle if count == REPEATS or name.startswith("blas") else total
            for name, (count, total, middle) in report["kernels"].items()
            if name != NO_PEER_DOES
        )
        return launches / REPEATS, statistics.median(stage["seconds"] for stage in report["stages"][1:])

    def sheaf(self) -> Iterator[Figure]:
        import torch

        def chain(x: Any) -> Any:
            return (x[:, :-1].float() - x[:, 1:].float()).abs().sum(-1)

        compiled = torch.compile(chain, dynamic=False)
        for sections in (2, 8):
            x = torch.randn(650_000 // sections, sections, WIDTH, device="cuda", dtype=torch.float16)
            name = f"sheaf l1, f16 {list(x.shape)}"
            ours, stage = self.stage_seconds('op = "sheaf"\nsections = ["x"]', x.cpu().numpy())
            check(name, self.column("out/data", "y0"), compiled(x).cpu().numpy(), 1e-5)
            yield Figure(name, ours, "torch.compile", device_seconds(compiled, x), x.nbytes / 1e12, "TB/s", stage)

    def gemm(self) -> Iterator[Figure]:
        import torch

        def linear(x: Any, weight: Any, bias: Any) -> Any:
            return torch.nn.functional.linear(x.to(weight.dtype), weight, bias).relu_().float()

        x = torch.randn(1 << 18, WIDTH, device="cuda")
        on_host = x.cpu().numpy()
        for precision, dtype, tolerance in (("f32", torch.float32, 1e-5), ("f16", torch.float16, 2e-3)):
            layer = [torch.from_numpy(part).to("cuda", dtype) for part in (self.weight, self.bias)]
            name = f"gemm {precision}, f32 {list(x.shape)} to {NARROW}, bias, ReLU"
            keys = f'{GEMM}\ninput = "x"\nactivation = "relu"\nprecision = "{precision}"'
            ours, stage = self.stage_seconds(keys, on_host)
            check(name, self.column("out/data", "y0"), linear(x, *layer).cpu().numpy(), tolerance)
            yield Figure(
                name, ours, "PyTorch", device_seconds(linear, x, *layer), 2e-12 * x.numel() * NARROW, "TFLOP/s", stage
            )

    def nearest(self) -> Iterator[Figure]:
        import torch

        def top(queries: Any, references: Any) -> Any:
            unit = torch.nn.functional.normalize(queries)
            return torch.cat([torch.matmul(part, references.T).topk(10).values for part in unit.split(1024)])

        for count, rows in ((1_000_000, 4096), (10_000, 1 << 17)):
            references = torch.nn.functional.normalize(torch.randn(count, NARROW, device="cuda"))
            queries = torch.randn(rows, NARROW, device="cuda")
            np.save(self.work / "references.npy", references.cpu().numpy())
            name = f"nearest, k = 10, {list(queries.shape)} among {count}"
            keys = 'op = "nearest"\ninput = "x"\nreferences = "references.npy"\nk = 10'
            ours, stage = self.stage_seconds(keys, queries.cpu().numpy(), output="y0_score")
            check(name, self.column("out/data", "y0_score"), top(queries, references).cpu().numpy(), 1e-5)
            theirs = device_seconds(top, queries, references, runs=3)
            yield Figure(name, ours, "matmul + topk", theirs, 2e-12 * queries.numel() * count, "TFLOP/s", stage)

    def numpy(self) -> Iterator[Figure]:
        x = RANDOM.standard_normal((1 << 15, WIDTH), np.float32)
        y, times = np.empty((len(x), NARROW), np.float32), []
        for _ in range(REPEATS):
            start = time.perf_counter()
            np.maximum(np.add(np.matmul(x, self.weight.T, out=y), self.bias, out=y), 0, out=y)
            times.append(time.perf_counter() - start)
        name = f"gemm on one core, {list(x.shape)} to {NARROW}, bias, ReLU"
        _, ours = self.stage_seconds(f'{GEMM}\ninput = "x"\nactivation = "relu"', x, device="cpu")
        check(name, self.column("out/data", "y0"), y, 1e-5)
        yield Figure(name, ours, "NumPy", statistics.median(times[1:]), 2e-9 * x.size * NARROW, "GFLOP/s")

    def vectors(self) -> Iterator[Figure]:
        files, rows = 64, 40_960
        source = self.work / "vectors"
        source.mkdir()
        columns = {"id": pa.array(np.arange(rows))}
        for column, width in (("embedding", WIDTH), ("reference", NARROW)):
            columns[column] = pa.FixedSizeListArray.from_arrays(RANDOM.standard_normal(rows * width, np.float32), width)
        paths = [source / f"{file:02}.parquet" for file in range(files)]
        pq.write_table(pa.table(columns), paths[0], 8192, compression="none", use_dictionary=False)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda path: shutil.copy(paths[0], path), paths[1:]))

        sheaf = f'op = "sheaf"\nsections = ["projected", "reference"]\noutput = "y"\ntolerance = {TOLERANCE}'
        stages = f'[[stage]]\n{GEMM}\ninput = "embedding"\noutput = "projected"\n[[stage]]\n{sheaf}\n'
        pipeline = f'{stages}[output]\ncolumns = ["id", "y_max", "y_ok"]\n'
        ours = self.run(pipeline, source)
        size = files * rows * WIDTH * 4 / 1e9
        name = f"{size:.1f} GB of vectors: gemm to {NARROW}, then sheaf"
        for workers in ("processes", "threads"):
            theirs = self.peer(workers, self.work / "layer.safetensors", source)
            check(name, self.column("out/data", "y_max"), self.column("peer", "y_max"), 1e-5)
            yield Figure(name, ours, f"pyarrow + PyTorch, {workers}", theirs, size, "GB/s")
        self.fresh("vectors")

    def model2vec(self) -> Iterator[Figure]:
        """Random vectors on the WordPiece vocabulary that published Model2Vec models have."""
        from model2vec import StaticModel
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.args.tokenizers / f"{self.args.vocabulary}.json"))
        table = RANDOM.standard_normal((tokenizer.get_vocab_size(), NARROW), np.float32)
        corpus, source = sorted(self.args.corpus.resolve().glob("*.parquet")), self.work / "text"
        source.mkdir()
        for index, file in enumerate(corpus * self.args.copies):
            (source / f"{index:04}.parquet").symlink_to(file)
        with ThreadPoolExecutor() as pool:
            size = self.args.copies * sum(pool.map(lambda file: pq.read_table(file)["text"].nbytes, corpus)) / 1e9

        for max_length in (512, None):
            StaticModel(table, tokenizer, normalize=True, max_length=max_length).save_pretrained(self.fresh("model"))
            stage = '[[stage]]\nop = "embed"\ninput = "text"\noutput = "y"\ntable = "model"\n'
            pipeline = f'{stage}[output]\ncolumns = ["id", "y"]\n'
            ours = self.run(pipeline, source)
            theirs = self.peer("model2vec", self.work / "model", source)
            name = f"{size:.1f} GB of text to embeddings, {self.args.vocabulary}, max_length {max_length}"
            check(name, self.column("out/data", "y"), self.column("peer", "y"), 1e-3)
            yield Figure(name, ours, "model2vec", theirs, size, "GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rocpipe", type=Path)
    parser.add_argument("--rows", default="sheaf,gemm,nearest,numpy,vectors,model2vec")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--tokenizers", type=Path, help="the folder that make_tokenizers.py wrote")
    parser.add_argument("--vocabulary", default="bert", help="which of them the Model2Vec model has")
    parser.add_argument("--copies", type=int, default=1, help="of the corpus")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer-runs", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--json", type=Path, help="write every figure here")
    args = parser.parse_args()
    if "model2vec" in args.rows and not (args.corpus and args.tokenizers):
        parser.error("the model2vec row needs --corpus and --tokenizers")

    figures = []
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        bench = Bench(args, Path(work))
        for row in args.rows.split(","):
            for figure in getattr(bench, row)():
                print(figure, flush=True)
                figures.append(asdict(figure))
                if args.json:
                    args.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
