"""Turns what a function returned into Arrow arrays. The extension then checks their types against `outputs`."""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from typing import Any

import pyarrow as pa

CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


class WrongResult(Exception):
    """Its text is the rest of a sentence that starts with the function."""


def to_arrays(result: Any, outputs: pa.Schema, rows: int) -> list[pa.Array]:
    if isinstance(result, pa.RecordBatch | pa.Table):
        names = result.column_names
    elif isinstance(result, Mapping) or hasattr(result, "columns"):
        names = list(result if isinstance(result, Mapping) else result.columns)
    else:
        example = f'{{"{outputs.names[0]}": values}}'
        raise WrongResult(f"returned {type(result).__name__}, where a mapping such as {example} is expected")
    arrays = []
    for field in outputs:
        if field.name not in names:
            raise WrongResult(f"returned no `{field.name}`, but {', '.join(f'`{it}`' for it in names) or 'nothing'}")
        arrays.append(_column(result[field.name], field))
        if len(arrays[-1]) != rows:
            raise WrongResult(f"returned {len(arrays[-1])} values of `{field.name}` for {rows} rows")
    return arrays


def _column(values: Any, field: pa.Field) -> pa.Array:
    # pyarrow would take each character or key for a value.
    if isinstance(values, str | bytes | Mapping | Set):
        raise WrongResult(f"returned one {type(values).__name__} for `{field.name}`, and not a value for each row")
    try:
        array = _array(values, field.type)
    except CONVERSION_ERRORS as error:
        raise WrongResult(f"returned values for `{field.name}` that Arrow cannot hold: {error}") from None
    # This copies them, since the function may use its buffer again in the next call.
    return pa.concat_arrays(array.chunks or [pa.nulls(0)] if isinstance(array, pa.ChunkedArray) else [array])


def _array(values: Any, declared: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    values = _without_torch(values)
    if getattr(values, "ndim", 1) > 1:
        array = pa.array(values.reshape(-1))
        for length in reversed(values.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, length)
        return array
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    values = values if hasattr(values, "__len__") else list(values)
    if isinstance(values, list | tuple):
        if any(hasattr(sort, "detach") for sort in set(map(type, values))):
            values = [_without_torch(value) for value in values]
        _check_one_sort(values)
    try:
        # Given the declared type, pyarrow would turn 1.5 into 1 and True into 1.0.
        return pa.array(values)
    except OverflowError:
        # It infers no type for integers from 2**63 up.
        return pa.array(values, declared)


def _without_torch(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value
    # NumPy has no type for PyTorch's bfloat16, and float32 holds it exactly.
    tensor = value.detach().cpu()
    return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()[()]


def _check_one_sort(values: Sequence[Any]) -> None:
    """pyarrow would convert these to the first value's type, even if that loses something."""
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 and any(len({issubclass(it, sort) for it in types}) > 1 for sort in (bool, datetime)):
        names = {it.__name__ for it in types}
        # NumPy's booleans are called `bool` or `bool_`.
        if not names <= {"bool", "bool_"}:
            raise TypeError(f"they mix {' and '.join(sorted(names))}")
    if datetime in types and len({value.tzinfo is None for value in values if value is not None}) > 1:
        raise TypeError("only some of them have a time zone")
