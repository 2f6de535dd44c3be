"""A corpus that gives every stage of the pretraining recipe work: mostly English prose, and some of what a crawl has.

Of its rows, 5% are German or French, and 10% are paragraphs of real mails. The rest are documents of prose, of which
15% are exact or near copies of others. All but the exact copies are distinct.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from dedup_corpus import Corpus
from prose import Prose

SAMPLE = Path(__file__).resolve().parent.parent / "sample-data/web/shard-0.jsonl.zst"
COPIES, FOREIGN, MAILS = 0.15, 0.05, 0.1
LONGEST_PARAGRAPH = 1000


class Crawl(Corpus):
    def __init__(self, data: Path, files: int, rows_a_file: int) -> None:
        super().__init__(data / "speeches.parquet", files, rows_a_file, COPIES)
        pages = pyarrow.json.read_json(SAMPLE).to_pylist()
        self.foreign = Prose.of(page["text"] for page in pages if page["kind"] in ("german", "french"))
        # Without control characters, JSON needs only three escapes.
        mails = pc.replace_substring_regex(pq.read_table(data / "mails.parquet")["text"], r"[\x00-\x09\x0b-\x1f]", " ")
        paragraphs = {paragraph.strip() for mail in mails.to_pylist() for paragraph in re.split(r"\n\s*\n", mail)}
        self.mails = Prose(sorted(paragraph for paragraph in paragraphs if 0 < len(paragraph) <= LONGEST_PARAGRAPH))

    def texts(self, ids: np.ndarray) -> pa.Array:
        seed = int(ids[0])
        draw, texts = np.random.default_rng([seed, 1]).random(len(ids)), super().texts(ids)
        for source, is_taken in ((self.foreign, draw < FOREIGN), (self.mails, draw > 1 - MAILS)):
            texts = pc.replace_with_mask(texts, is_taken, source.documents(int(is_taken.sum()), seed, min_sentences=4))
        return texts


def write_json_lines(files: list[Path], out: Path) -> None:
    """Each Parquet file again as `.jsonl.zst`, at the level that the `zstd` command uses."""

    def write(file: Path) -> None:
        rows = pq.read_table(file, use_threads=False).combine_chunks()
        text = rows["text"].chunk(0)
        for character in '\\"\n':
            text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
        lines = pc.binary_join_element_wise('{"id":', rows["id"].chunk(0).cast("str"), ',"text":"', text, '"}\n', "")
        data = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
        (out / f"{file.stem}.jsonl.zst").write_bytes(pa.Codec("zstd", 3).compress(data))

    out.mkdir()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(write, files))
