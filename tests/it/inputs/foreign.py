"""Every text and tensor column of the Parquet files in a folder, the third argument, gives what pyarrow reads."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from oracle import check, storage


def is_text(kind):
    return any(test(kind) for test in (pa.types.is_string, pa.types.is_large_string, pa.types.is_binary))


def is_list(kind):
    return any(test(kind) for test in (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list))


def is_tensor(kind):
    item = kind.value_type if is_list(kind) else None
    return item is not None and (is_tensor(item) or pa.types.is_floating(item) or pa.types.is_integer(item))


def columns(field, array, prefix=""):
    """Each text or tensor within a column, as (dotted name, whether it is text, rows)."""
    name, metadata = prefix + field.name, field.metadata or {}
    if is_text(array.type):
        yield name, True, array.to_pylist()
    elif metadata.get(b"ARROW:extension:name", b"").startswith(b"ray.data.arrow_tensor"):
        shape = json.loads(metadata[b"ARROW:extension:metadata"])
        yield name, False, [np.reshape(row, shape).tolist() for row in array.to_pylist()]
    elif is_tensor(array.type):
        yield name, False, array.to_pylist()
    elif pa.types.is_struct(array.type):
        if [child.name for child in array.type] == ["type", "size", "indices", "values"]:
            yield name, False, array.field("values").to_pylist()
        for child, values in zip(array.type, array.flatten(), strict=True):
            yield from columns(child, values, f"{name}.")


checked = 0
for path in sorted(Path(sys.argv[3]).rglob("*.parquet")):
    table = pq.ParquetFile(path).read()
    found = [column for field in table.schema for column in columns(field, storage(table[field.name]))]
    if found:
        texts = {name: rows for name, text, rows in found if text}
        check(path, texts, {name: rows for name, text, rows in found if not text}, untouched=table)
        checked += 1
assert checked > 0, "no file has a text or tensor column"
print(f"{checked} files agree")
