"""Join Parquet files of one schema into one, by copying their row groups and moving the footers' offsets.

pyarrow would encode the text again on one core, which takes a minute for 17 GB. The pages are the same either way.
"""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Thrift's compact protocol. A struct is {field id: (type, value)}, and a list is (element type, values).
TRUE, FALSE, BYTE, I16, I32, I64, BINARY, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 8, 9, 12
Struct = dict[int, tuple[int, Any]]
MAGIC = b"PAR1"


def read_varint(data: io.BytesIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 + (read_varint(data) << 7)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def read(data: io.BytesIO, kind: int) -> Any:
    """Integers stay zigzag-coded: a number that is not negative is doubled."""
    if kind in (I16, I32, I64):
        return read_varint(data)
    if kind == BINARY:
        return data.read(read_varint(data))
    if kind == LIST:
        size, element = divmod(data.read(1)[0], 16)
        return element, [read(data, element) for _ in range(read_varint(data) if size == 15 else size)]
    if kind == STRUCT:
        fields: Struct = {}
        number = 0
        while header := data.read(1)[0]:
            step, field_kind = divmod(header, 16)
            number = number + step if step else read_varint(data) // 2
            fields[number] = field_kind, read(data, field_kind)
        return fields
    return data.read({TRUE: 0, FALSE: 0, BYTE: 1}[kind])


def write(kind: int, value: Any) -> bytes:
    if kind in (I16, I32, I64):
        return varint(value)
    if kind == BINARY:
        return varint(len(value)) + bytes(value)
    if kind == LIST:
        element, items = value
        return bytes([0xF0 + element]) + varint(len(items)) + b"".join(write(element, item) for item in items)
    if kind == STRUCT:
        return b"".join(bytes([k]) + varint(2 * number) + write(k, v) for number, (k, v) in value.items()) + b"\0"
    return bytes(value)


def footer(path: Path) -> tuple[Struct, int]:
    """A file's metadata, and the bytes between its magic number and that."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        start = file.seek(-8 - length, os.SEEK_END)
        return read(io.BytesIO(file.read(length)), STRUCT), start - len(MAGIC)


def move(fields: Struct, numbers: list[int], distance: int) -> None:
    for number in numbers:
        if fields.get(number, (I64, 0))[1]:
            fields[number] = I64, fields[number][1] + 2 * distance


def splice(files: list[Path], out: Path) -> None:
    """The files must have no page index, as pyarrow writes them by default."""
    groups, copies, rows, distance = [], [], 0, 0
    for path in files:
        metadata, size = footer(path)
        for group in metadata[4][1][1]:
            group.pop(7, None)  # its ordinal
            move(group, [5], distance)
            for chunk in group[1][1][1]:
                move(chunk, [2], distance)
                move(chunk[3][1], [9, 10, 11], distance)
            groups.append(group)
        rows += metadata[3][1]
        copies.append((path, size, len(MAGIC) + distance))
        distance += size
    tail = write(STRUCT, {**metadata, 3: (I64, rows), 4: (LIST, (STRUCT, groups))})
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as file, ThreadPoolExecutor(4) as pool:
        os.pwrite(file.fileno(), MAGIC, 0)
        list(pool.map(lambda c: os.pwrite(file.fileno(), memoryview(c[0].read_bytes())[4 : 4 + c[1]], c[2]), copies))
        os.pwrite(file.fileno(), tail + len(tail).to_bytes(4, "little") + MAGIC, len(MAGIC) + distance)
