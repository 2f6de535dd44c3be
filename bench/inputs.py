"""The same text in each layout that the headline benchmark reads, written when first asked for."""

import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import travel
from splice import splice

# DuckDB fills a row group of 122,880 rows from about five copies of the corpus.
COPIES_A_DUCKDB_FILE = 8
# The layouts that are slow to write have this many orders of the rows, and further files are copies of those.
ORDERS = 16
# By layout: the suffix, whether all but ASCII is escaped, and the codec at its tool's default level.
JSON_LAYOUTS = {
    "jsonl": (".jsonl", False, None),
    "jsonl_escaped": (".jsonl", True, None),
    "jsonl_zst": (".jsonl.zst", False, ("zstd", 3)),
    "jsonl_gz": (".jsonl.gz", False, ("gzip", 6)),
}


class Inputs:
    def __init__(self, packed: Path, folder: Path, copies: int) -> None:
        table = travel.load(packed)
        self.table = table.append_column("score", [np.random.default_rng(0).random(len(table), np.float32)])
        self.folder = folder
        self.copies = copies

    def copies_in(self, layout: str) -> int:
        return {"tenth": max(1, round(self.copies / 10)), "one_copy": 1}.get(layout, self.copies)

    def first_copy(self, layout: str) -> pa.Table:
        """The rows that the first file starts with."""
        documents = self.table.take(travel.order(len(self.table), 0))
        return split_lines(documents) if layout == "lines" else documents

    def text_bytes(self, layout: str) -> int:
        return int(self.copies_in(layout) * pc.sum(pc.binary_length(self.first_copy(layout)["text"])).as_py())

    def get(self, layout: str) -> Path:
        out = self.folder / layout
        if not out.exists():
            unfinished = self.folder / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            self.write(layout, unfinished)
            unfinished.rename(out)
        return out

    def write(self, layout: str, out: Path) -> None:
        if layout in ("snappy", "zstd"):
            return travel.write_copies(self.table, out, self.copies, codec=layout)
        if layout == "dictionary":
            return travel.write_copies(self.table, out, self.copies, dictionary=True)
        if layout in JSON_LAYOUTS:
            return self.write_json(out, *JSON_LAYOUTS[layout])
        if layout == "lines":
            return self.write_orders(out, ".parquet", self.write_lines)
        files = sorted(self.get("snappy").glob("*.parquet"))[: self.copies_in(layout)]
        out.mkdir()
        if layout == "one_file":
            splice(files, out / "all.parquet")
        elif layout.startswith("duckdb"):
            write_with_duckdb(files, out, dictionary=layout == "duckdb_repeats")
        else:
            for file in files:
                os.link(file, out / file.name)

    def write_json(self, out: Path, suffix: str, escapes: bool, codec: tuple[str, int] | None) -> None:
        rows = self.table.select(["id", "text", "source"]).to_pylist()
        lines = pa.array([json.dumps(row, ensure_ascii=escapes) + "\n" for row in rows])

        def write(order: np.ndarray, path: Path) -> None:
            text = lines.take(order).buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
            path.write_bytes(pa.Codec(*codec).compress(text) if codec else text)

        self.write_orders(out, suffix, write)

    def write_lines(self, order: np.ndarray, path: Path) -> None:
        pq.write_table(split_lines(self.table.take(order)), path, row_group_size=100_000, use_dictionary=False)

    def write_orders(self, out: Path, suffix: str, write: Callable[[np.ndarray, Path], None]) -> None:
        out.mkdir(parents=True)
        paths = [out / f"part-{copy:04}{suffix}" for copy in range(self.copies)]

        def write_order(copy: int) -> None:
            write(travel.order(len(self.table), copy), paths[copy])
            for path in paths[copy + ORDERS :: ORDERS]:
                shutil.copyfile(paths[copy], path)

        with ThreadPoolExecutor() as pool:
            list(pool.map(write_order, range(min(ORDERS, self.copies))))


def split_lines(documents: pa.Table) -> pa.Table:
    """A row for each line that is not empty, with its document's id."""
    lines = pc.split_pattern(documents["text"].combine_chunks(), "\n")
    table = pa.table({"id": documents["id"].take(pc.list_parent_indices(lines)), "text": lines.flatten()})
    return table.filter(pc.not_equal(table["text"], ""))


def write_with_duckdb(files: list[Path], out: Path, dictionary: bool) -> None:
    """DuckDB notices that the copies repeat, and uses a dictionary. Distinct documents would get plain pages."""
    import duckdb

    options = "" if dictionary else ", DICTIONARY_SIZE_LIMIT 0"

    def write(first: int) -> None:
        sources = [str(file) for file in files[first : first + COPIES_A_DUCKDB_FILE]]
        with duckdb.connect(config={"threads": 2}) as database:
            database.execute("SET enable_progress_bar = false")
            target = out / files[first].name
            database.execute(f"COPY (FROM read_parquet({sources})) TO '{target}' (FORMAT parquet{options})")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(0, len(files), COPIES_A_DUCKDB_FILE)))
