"""The four commands. Their keywords are the flags of the command line."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._command import Command, Request
from ._dicts import to_toml
from ._errors import PipelineError
from ._stream import Stream

StrPath: TypeAlias = str | os.PathLike[str]
Pipeline: TypeAlias = StrPath | Mapping[str, Any]
Size: TypeAlias = int | str
Shard: TypeAlias = str | tuple[int, int]


def run(
    pipeline: Pipeline,
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: Size | None = None,
    device_memory: Size | None = None,
    slots: int | None = None,
    input: StrPath | Sequence[StrPath] | None = None,
    output: StrPath | None = None,
    shard: Shard | None = None,
    pass_: str | None = None,
    overwrite: bool = False,
    prune: bool = False,
    force: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Runs a pipeline, or resumes it. Returns the fields of `rocpipe run --json`."""
    return Command(_request("run", **locals())).finish()


def check(
    pipeline: Pipeline,
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: Size | None = None,
    device_memory: Size | None = None,
    slots: int | None = None,
    input: StrPath | Sequence[StrPath] | None = None,
    output: StrPath | None = None,
    shard: Shard | None = None,
    pass_: str | None = None,
    overwrite: bool = False,
    prune: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Raises a pipeline's mistakes, or says what a run would do. Returns the fields of `rocpipe check --json`."""
    return Command(_request("check", **locals())).finish()


def preview(
    pipeline: Pipeline,
    *,
    rows: int = 10_000,
    examples: int = 3,
    html: StrPath | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: Size | None = None,
    device_memory: Size | None = None,
    slots: int | None = None,
    input: StrPath | Sequence[StrPath] | None = None,
    output: StrPath | None = None,
) -> dict[str, Any]:
    """Runs a pipeline on a sample of its rows. Returns the fields of `rocpipe preview --json`."""
    return Command(_request("preview", **locals())).finish()


def stream(
    pipeline: Pipeline,
    *,
    split: str = "train",
    shard: Shard | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: Size | None = None,
    device_memory: Size | None = None,
    slots: int | None = None,
    input: StrPath | Sequence[StrPath] | None = None,
    progress: bool = False,
) -> Stream:
    """Gives the rows that a run would write, in their order, as Arrow record batches. It needs no output path."""
    return Stream(Command(_request("stream", **locals())))


def _request(command: str, pipeline: Pipeline, **given: Any) -> Request:
    keywords = {name: _plain(name, value) for name, value in given.items() if value is not None}
    if given.get("force") and not given.get("prune"):
        raise PipelineError("force=True goes with prune=True")
    if isinstance(pipeline, Mapping):
        return Request(command, to_toml(pipeline), True, **keywords)
    if not isinstance(pipeline, str | os.PathLike):
        raise PipelineError(f"a pipeline is the path of a file or a dict, and not {type(pipeline).__name__}")
    return Request(command, _path("pipeline", pipeline), False, **keywords)


def _plain(name: str, value: Any) -> Any:
    """A keyword's value in the form that `Request` has."""
    match name:
        case "threads" | "slots" | "rows" | "examples":
            least = 0 if name == "examples" else 1
            if not hasattr(value, "__index__") or not least <= operator.index(value) < 2**63:
                raise PipelineError(f"{name}={value!r} cannot be used: expected a whole number, {least} or more")
            return operator.index(value)
        case "overwrite" | "prune" | "force" | "progress":
            # The string "false" would count as true, and two of these remove files.
            if value not in (True, False):
                raise PipelineError(f"{name}={value!r} cannot be used: expected True or False")
            return bool(value)
        case "input":
            paths = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
            if not paths:
                raise PipelineError("input=[] cannot be used: name a path, or leave the keyword out")
            return [_path(name, path) for path in paths]
        case "output" | "html":
            return _path(name, value)
        case "shard" if isinstance(value, tuple | list):
            return "/".join(map(str, value))
    return str(value)


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise PipelineError(f"{name}={value!r} cannot be used: expected a path")
    return os.fsdecode(value)
