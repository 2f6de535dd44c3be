"""Follows a command that runs on the extension's threads. This thread only waits, so it sees Ctrl-C at once."""

import json
import os
import sys
import time
import warnings
import weakref
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._errors import PipelineError, PipelineWarning, RunError
from ._functions import Functions

POLL_SECONDS = 0.05
# A command that takes longer to stop ends in the background. It commits nothing that is not whole.
STOP_SECONDS = 1.4

FORKED = (
    "this process is a fork of one in which rocpipe has run, and threads and GPUs do not survive a fork; "
    'start it with "spawn" or "forkserver", as in DataLoader(..., multiprocessing_context="spawn"), '
    "or call rocpipe only in the workers"
)

# The id of the process in which the first command ran.
_process: int | None = None
# What a forked process has of its parent's commands. Freeing it could wait for threads that this process lacks.
_inherited: list[object] = []


@dataclass
class Request:
    command: str
    pipeline: str
    is_dict: bool
    functions: Functions = field(default_factory=Functions)
    device: str = "auto"
    threads: int | None = None
    memory: str | None = None
    device_memory: str | None = None
    slots: int | None = None
    input: list[str] = field(default_factory=list)
    output: str | None = None
    shard: str | None = None
    pass_: str | None = None
    overwrite: bool = False
    prune: bool = False
    force: bool = False
    progress: bool = False
    rows: int = 10_000
    examples: int = 3
    html: str | None = None
    split: str | None = None


class Command:
    """It stops when it is closed or dropped, when Python exits, and when anything is raised while it is waited for."""

    def __init__(self, request: Request) -> None:
        _check_process()
        self.report: dict[str, Any] | None = None
        self._task = _native.Task(request)
        self.close = weakref.finalize(self, _stop, self._task, request.functions)

    def next(self) -> Any:
        """A stream's schema, and then each of its batches. None at the end, when `report` is set."""
        _check_process()
        try:
            while True:
                match self._task.poll(POLL_SECONDS):
                    case "schema" | "batch", value:
                        return value
                    case "warning", text:
                        warnings.warn(text, PipelineWarning, stacklevel=_depth_of_caller())
                    case "done", report:
                        self.report = json.loads(report)
                        self.close()
                        return None
                    case "failed", (message, exit_code, report, cause):
                        if exit_code == 2:
                            raise PipelineError(message)
                        error = RunError(message)
                        self.report = error.report = json.loads(report) if report else None
                        raise error from cause
        except BaseException:
            self.close()
            raise

    def finish(self) -> dict[str, Any]:
        self.next()
        assert self.report is not None
        return self.report


def _check_process() -> None:
    global _process
    _process = _process or os.getpid()
    if _process != os.getpid():
        raise RunError(FORKED)


def _stop(task: _native.Task, functions: Functions) -> None:
    if _process != os.getpid():
        _inherited.append(task)
        return
    deadline = time.monotonic() + STOP_SECONDS
    task.stop()
    functions.close(deadline)
    while not task.has_ended() and time.monotonic() < deadline:
        time.sleep(0.001)


def _depth_of_caller() -> int:
    """The `stacklevel` that makes a warning point at the user's line."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, depth = frame.f_back, depth + 1
    return depth
