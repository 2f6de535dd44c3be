"""Writes a pipeline's dict as TOML, so that it is checked by the same code as a file."""

import json
import numbers
import os
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from ._errors import PipelineError

MAX_DEPTH = 32


def to_toml(pipeline: Mapping[str, Any]) -> str:
    """All tables are inline, which lets a mistake's place in the text be traced back to its key."""
    return "\n".join(_entries(pipeline, ()))


def _entries(table: Mapping[Any, Any], keys: tuple[str | int, ...]) -> list[str]:
    for key in table:
        if not isinstance(key, str):
            _refuse(keys, f"the key {key!r} is not a string", "put it in quotes")
    return [f"{_string(key, keys)} = {_value(value, (*keys, key))}" for key, value in table.items()]


def _value(value: Any, keys: tuple[str | int, ...]) -> str:
    if len(keys) > MAX_DEPTH:
        _refuse(keys[:4], "this value is nested too deeply", "does it contain itself?")
    match value:
        case bool():
            return "true" if value else "false"
        case numbers.Integral():
            if not -(2**63) <= int(value) < 2**64:
                _refuse(keys, "this number does not fit 64 bits", "give it as a string")
            return str(int(value))
        case numbers.Real():
            return repr(float(value))
        case str() | os.PathLike():
            return _string(os.fsdecode(value), keys)
        case Mapping():
            return "{" + ", ".join(_entries(value, keys)) + "}"
        case list() | tuple():
            return "[" + ", ".join(_value(item, (*keys, index)) for index, item in enumerate(value)) + "]"
        case None:
            _refuse(keys, "a pipeline cannot hold None", "leave the key out")
    if callable(value) and keys[2:] == ("function",):
        return _string(_name_of(value, keys), keys)
    _refuse(keys, f"a pipeline cannot hold {type(value).__name__}", "use strings, numbers, booleans, lists and dicts")


def _string(text: str, keys: tuple[str | int, ...]) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        _refuse(keys, f"{text!r} is not valid Unicode", "it has a lone surrogate")
    # TOML's escapes are JSON's, but it also wants one for DEL.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _name_of(function: Any, keys: tuple[str | int, ...]) -> str:
    """What a closure or an instance holds would not be in the fingerprint, so only what has a name is taken."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is not function:
        hint = "give a function or a class from the top level of a module, and pass its settings in `args`"
        _refuse(keys, "this function cannot be found by its name", hint)
    return f"{module}:{name}"


def _refuse(keys: tuple[str | int, ...], title: str, hint: str) -> NoReturn:
    subscripts = "".join(f"[{json.dumps(key)}]" for key in keys)
    raise PipelineError(f"error: {title}\n --> pipeline{subscripts}: {hint}")
