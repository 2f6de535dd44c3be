"""Compares an output, its report and its manifest with what the manual gives for an [output] table."""

import collections
from pathlib import PurePosixPath

import job
import manual


def documents_by_file(documents, output, found, copies, split_text):
    """Yields each data file's name, the name that seeds its packed rows, and its documents in order."""
    shuffle, fractions = output.get("shuffle", {}), output.get("split", {})
    splits = {name: [] for name in ["train", *fractions]}
    for document in documents:
        splits[manual.split_of(document, fractions, split_text(document))].append(document)
    for split, members in splits.items():
        folder = f"{split}/" if fractions else ""
        if shuffle.get("scope") == "global":
            # The number of a held-out split's files depends on its bytes.
            files = shuffle.get("files", 1) if split == "train" else sum(name.startswith(folder) for name in found)
            times = copies if split == "train" else lambda _: 1
            for index, rows in enumerate(manual.shuffle_globally(members, shuffle["seed"], files, times)):
                yield f"{folder}part-{index:05}", f"{folder}part-{index:05}", rows
            continue
        for file in {document.file for document in documents}:
            rows = [document for document in members if document.file == file]
            if shuffle:
                rows.sort(key=lambda document: manual.key_in_file(*document.place, shuffle["seed"]))
            yield folder + str(PurePosixPath(file).with_suffix("")), file, rows


def packed_rows(documents, name, output):
    pack, shuffle = output["pack"], output.get("shuffle", {})
    is_global, is_best_fit = shuffle.get("scope") == "global", pack.get("mode") == "best_fit"
    rows = (manual.best_fit if is_best_fit else manual.concat)(documents, pack["length"])
    if pack.get("remainder") == "drop":
        rows = rows[: sum(len(document.ids) for document in documents) // pack["length"]]
    if is_global or (shuffle and is_best_fit):
        rows = manual.shuffle_packed(rows, name, shuffle["seed"])
    for sequences in rows:
        row = {"seq_lengths": [end - start for _, start, end in sequences]}
        room = pack["length"] - sum(row["seq_lengths"]) if "pad" in pack else 0
        for column in ["input_ids", *pack.get("with", [])]:
            padding = {"input_ids": pack.get("pad"), "labels": -100}.get(column, 0)
            values = [value for it, start, end in sequences for value in it.columns[column][start:end]]
            row[column] = values + [padding] * room
        if output.get("provenance"):
            row["source_file"] = [it.file for it, _, _ in sequences] if is_global else name
            row["source_row"] = [it.row for it, _, _ in sequences]
        yield row


def plain_rows(documents, output):
    for document in documents:
        names = ["input_ids"] if "format" in output else output.get("columns", document.columns)
        origin = {"source_file": document.file, "source_row": document.row} if output.get("provenance") else {}
        yield {name: document.columns.get(name) for name in names} | origin


def assert_output(documents, output, report, taken=None, split_text=lambda _: None):
    """`documents` have passed the stages. `taken` has the copies of each place in a mix's `train`."""
    found, files, written, splits = job.read(), {}, [], collections.defaultdict(collections.Counter)
    copies = (lambda _: 1) if taken is None else (lambda document: taken[document.place])
    holds_only_tokens = "pack" in output or "format" in output
    for name, seed_name, members in documents_by_file(documents, output, found, copies, split_text):
        members = [document for document in members if document.ids] if holds_only_tokens else members
        files[name] = list(packed_rows(members, seed_name, output) if "pack" in output else plain_rows(members, output))
        tokens = sum(len(document.columns.get("input_ids") or []) for document in members)
        splits[name.split("/")[0]].update(files=1, rows=len(files[name]), tokens=tokens)
        written += [document.place for document in members]
    job.assert_same_files(found, files)

    rows, tokens = ([split[field] for split in splits.values()] for field in ["rows", "tokens"])
    for figures in report, job.manifest():
        counters, context = collections.Counter(figures["counters"]), (output, figures)
        assert (figures["rows_out"], figures["tokens"]) == (sum(rows), sum(tokens)), (sum(tokens), context)
        assert figures["rows_in"] - sum(figures["rows_dropped"].values()) == len(set(written)), context
        assert counters["rows_repeated"] == len(written) - len(set(written)), context
        assert figures.get("splits") == (splits if "split" in output else None), context
        if holds_only_tokens:
            stored = sum(len(row["input_ids"]) for rows in files.values() for row in rows)
            assert counters["tokens_written"] + counters["tokens_dropped"] == figures["tokens"], context
            assert counters["tokens_written"] + counters["tokens_padding"] == stored, context
    if output.get("rejected"):
        rejected = [row for rows in job.read("out/_rejected").values() for row in rows]
        assert collections.Counter(row["reason"] for row in rejected) == report["rows_dropped"], output
        assert not job.places("out/_rejected").keys() & set(written), output
