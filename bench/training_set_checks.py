"""Checks of a finished job for training_set.py. Each returns its faults, as sentences."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import Result

PACK_LENGTH = 4096
# The first input has three quarters of the text, so it is sampled and the second is repeated.
WEIGHTS = {"sampled": 0.6, "repeated": 0.4}
HELD_OUT = ("validation", "test")
SHARE_TOLERANCE, TOTAL_TOLERANCE = 0.005, 0.01

# A `source_file` and a `source_row`.
Document = tuple[str, int]


def differs(what: str, found: object, expected: object) -> list[str]:
    return [] if found == expected else [f"{what}: expected {expected}, found {found}"]


def data_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.parquet"))


def stored_tokens(folder: Path) -> int:
    """By the Parquet footers, which takes no time. An empty list would count as one, but no document is empty."""
    tokens = 0
    for footer in map(pq.read_metadata, data_files(folder)):
        column = footer.schema.to_arrow_schema().names.index("input_ids")
        tokens += sum(footer.row_group(group).column(column).num_values for group in range(footer.num_row_groups))
    return tokens


def check_complete(out: Path) -> list[str]:
    manifest = json.loads((out / "_rocpipe/manifest.json").read_text())
    faults = differs("the manifest's `complete`", manifest["complete"], True)
    return faults + differs("data files", len(data_files(out / "data")), len(manifest["files"]))


def check_tokens(out: Path, tokens: int) -> list[str]:
    return check_complete(out) + differs("tokens in the data files", stored_tokens(out / "data"), tokens)


def check_text(out: Path, corpus: pa.Table, copies: int) -> list[str]:
    """The number of rows, and the text of the first thousand."""
    files = data_files(out / "data")
    faults = differs("rows", sum(pq.read_metadata(file).num_rows for file in files), copies * len(corpus))
    first = pa.Table.from_batches([next(pq.ParquetFile(files[0]).iter_batches(1000))])
    if first["text"] != corpus["text"].take(pc.index_in(first["id"], corpus["id"])):
        faults.append("a row's text is not that of its id")
    return check_complete(out) + faults


def check_mix(out: Path, result: Result, tokens: int) -> list[str]:
    """For a mix whose total is `tokens`, which is also what its inputs have."""
    mix = {entry["name"]: entry for entry in result["mix"]}
    taken, available = (sum(entry[key] for entry in mix.values()) for key in ("tokens_taken", "tokens_available"))
    held_out = sum(stored_tokens(out / "data" / split) for split in HELD_OUT)
    faults = check_tokens(out, taken + held_out) + differs("tokens available or held out", available + held_out, tokens)
    if abs(taken / tokens - 1) > TOTAL_TOLERANCE:
        faults.append(f"the mix has {taken} tokens, and {tokens} were asked for")
    for name, weight in WEIGHTS.items():
        if abs((share := mix[name]["tokens_taken"] / taken) - weight) > SHARE_TOLERANCE:
            faults.append(f"`{name}` has {share:.2%} of the tokens, and a weight of {weight:.2%}")
    if not mix["sampled"]["epochs"] < 1 < mix["repeated"]["epochs"]:
        faults.append("the mix does not sample one input and repeat the other")
    return faults


def unpack(folder: Path) -> dict[Document, list[list[int]]]:
    """Each document's pieces in the packed rows, in no order."""
    pieces = defaultdict(list)
    for row in pq.read_table(folder).to_pylist():
        start = 0
        for file, number, length in zip(row["source_file"], row["source_row"], row["seq_lengths"], strict=True):
            pieces[file, number].append(row["input_ids"][start : start + length])
            start += length
    return pieces


def check_documents(out: Path, result: Result, expected: dict[Document, list[int]]) -> list[str]:
    """Every id of a mix with `provenance`, and how often each document is in each split."""
    copies: dict[str, Counter[Document]] = defaultdict(Counter)
    wrong = []
    for split in ("train", *HELD_OUT):
        for document, pieces in unpack(out / "data" / split).items():
            ids = expected[document]
            whole = [ids[start : start + PACK_LENGTH] for start in range(0, len(ids), PACK_LENGTH)]
            copies[split][document] = len(pieces) // len(whole)
            if sorted(pieces) != sorted(whole * copies[split][document]):
                wrong.append(document)
    faults = [f"{len(wrong)} documents' ids differ from those of `tokenizers`, such as {wrong[0]}"] if wrong else []

    train, held_out = copies["train"], sum((copies[split] for split in HELD_OUT), Counter[Document]())
    if any(count > 1 or document in train for document, count in held_out.items()):
        faults.append("a document that is held out is written twice")
    for entry in result["mix"]:
        name = entry["name"]
        documents = [document for document in expected.keys() - held_out if document[0].startswith(f"{name}/")]
        taken = sum(train[document] * len(expected[document]) for document in documents)
        faults += differs(f"tokens of `{name}` in train", taken, entry["tokens_taken"])
        counts = {train[document] for document in documents}
        if max(counts) - min(counts) > 1:
            faults.append(f"the documents of `{name}` are taken {sorted(counts)} times")
    return faults
