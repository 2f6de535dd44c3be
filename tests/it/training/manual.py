"""What the manual says a training set holds, in plain loops: "The hashes" in docs/training-sets.md, and packing."""

import struct
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

ALL_KEYS = 2**64


class Document(NamedTuple):
    file: str
    row: int
    columns: dict

    @property
    def place(self):
        return self.file, self.row

    @property
    def ids(self):
        return self.columns["input_ids"] or []


def xxh3(data, seed):
    return xxh3_64_intdigest(data.encode() if isinstance(data, str) else data, seed)


def u64(number):
    return struct.pack("<Q", number)


def key_in_file(name, row, seed):
    z = (xxh3(name, seed) + (row + 1) * 0x9E3779B97F4A7C15) % ALL_KEYS
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % ALL_KEYS
    z = (z ^ z >> 27) * 0x94D049BB133111EB % ALL_KEYS
    return z ^ z >> 31


def global_key(name, row, copy, seed):
    return xxh3(u64(row) + u64(copy), xxh3(name, seed))


def sampling_key(document, seed):
    return global_key(*document.place, ALL_KEYS - 1, seed)


def split_of(document, fractions, text=None):
    """`text` is the value of `split_by`, cast to a string."""
    h = xxh3(u64(document.row), xxh3(document.file, 0)) if text is None else xxh3(text, 0)
    left = 1.0
    for name, fraction in sorted(fractions.items()):
        if xxh3(name, h) < ALL_KEYS * (fraction / left):
            return name
        left -= fraction
    return "train"


def shuffle_globally(documents, seed, files, copies):
    """The documents of each file. `copies` says how often a document is taken."""
    keyed = [(global_key(*it.place, copy, seed), it) for it in documents for copy in range(copies(it))]
    result = [[] for _ in range(files)]
    for key, document in sorted(keyed, key=lambda pair: pair[0]):
        result[key * files // ALL_KEYS].append(document)
    return result


def shuffle_packed(rows, name, seed):
    order = sorted(range(len(rows)), key=lambda row: key_in_file(name, row, seed ^ (ALL_KEYS - 1)))
    return [rows[row] for row in order]


def concat(documents, length):
    """Rows, each a list of (document, start, end)."""
    rows, room = [], 0
    for document in documents:
        start = 0
        while start < len(document.ids):
            if room == 0:
                rows.append([])
                room = length
            end = min(len(document.ids), start + room)
            rows[-1].append((document, start, end))
            room, start = room - (end - start), end
    return rows


def best_fit(documents, length):
    rows, waiting = [], []

    def size(sequence):
        return sequence[2] - sequence[1]

    def fill_row():
        row = [waiting.pop(0)]
        room = length - size(row[0])
        while fitting := [index for index, sequence in enumerate(waiting) if size(sequence) <= room]:
            row.append(waiting.pop(max(fitting, key=lambda index: size(waiting[index]))))
            room -= size(row[-1])
        rows.append(row)

    for document in documents:
        whole = len(document.ids) // length * length
        rows += [[(document, start, start + length)] for start in range(0, whole, length)]
        if whole < len(document.ids):
            waiting.append((document, whole, len(document.ids)))
        while sum(map(size, waiting)) >= 256 * length:
            fill_row()
    while waiting:
        fill_row()
    return rows
