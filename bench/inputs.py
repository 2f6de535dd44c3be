"""The same text in each layout that the headline benchmark reads, written when first asked for."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.compute as pc

import travel
from splice import splice

# DuckDB fills a row group of 122,880 rows from about five copies of the corpus.
COPIES_A_DUCKDB_FILE = 8


class Inputs:
    def __init__(self, packed: Path, folder: Path, copies: int) -> None:
        self.table = travel.load(packed)
        self.folder = folder
        self.copies = copies
        self.text_bytes_a_copy: int = pc.sum(pc.binary_length(self.table["text"])).as_py()

    def copies_in(self, layout: str) -> int:
        return {"tenth": max(1, round(self.copies / 10)), "one_copy": 1}.get(layout, self.copies)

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
        files = sorted(self.get("snappy").glob("*.parquet"))[: self.copies_in(layout)]
        out.mkdir()
        if layout == "one_file":
            splice(files, out / "all.parquet")
        elif layout.startswith("duckdb"):
            write_with_duckdb(files, out, dictionary=layout == "duckdb_repeats")
        else:
            for file in files:
                os.link(file, out / file.name)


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
