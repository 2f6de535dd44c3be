"""Runs the functions of `python` stages, each on threads of its own. `src/python/interpreter.rs` calls this."""

from __future__ import annotations

import ctypes
import inspect
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ._importing import Importer, check_args

if TYPE_CHECKING:
    import pyarrow as pa

# A call that is running when its command ends has this long to return by itself.
GRACE_SECONDS = 0.25


class Closed(Exception):
    """The command is ending."""


class WrongArgs(Exception):
    """A model cannot be loaded as the stage asks."""


class Functions:
    """The functions of one command's stages."""

    def __init__(self, before_import: Callable[[], None] = lambda: None) -> None:
        self._before_import = before_import
        self._importer = Importer()
        self._by_stage: dict[int, Function] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def load(
        self,
        stage: int,
        folder: os.PathLike[str],
        module: os.PathLike[str] | str,
        name: str,
        is_model: bool,
        args: dict[str, Any],
        concurrency: int,
    ) -> Function:
        with self._lock:
            if self._is_closed:
                raise Closed
            if stage not in self._by_stage:
                self._before_import()
                find = partial(self._importer.find, folder, module, name)
                self._by_stage[stage] = Function(find, is_model, concurrency)
            function = self._by_stage[stage]
        function.load(args)
        return function

    def close(self, deadline: float) -> None:
        """Waits for the calls that are running until `deadline`, which is a time of `time.monotonic`."""
        with self._lock:
            self._is_closed = True
        for function in self._by_stage.values():
            function.threads.close()
        interrupt_at = time.monotonic() + GRACE_SECONDS
        for function in self._by_stage.values():
            function.threads.join(interrupt_at, deadline)
            function.release()
        self._importer.close()


class Function:
    """One stage's function. Its import and its construction happen on the first of the threads that call it."""

    def __init__(self, find: Callable[[], tuple[Any, bytes | None]], is_model: bool, concurrency: int) -> None:
        self.threads = Threads()
        self.threads.add(1)
        self._import = self.threads.submit(find)
        self._is_model, self._concurrency = is_model, concurrency
        self._instance: Any = None

    def load(self, args: dict[str, Any]) -> None:
        self._target, self.source = self._import.wait(None)
        self._args = args
        check_args(self._target, args)

    def start(self, device: str) -> str | None:
        if self._instance is None:
            if inspect.isclass(self._target):
                args = {"device": device, **self._args} if self._is_model else self._args
                try:
                    self._instance = self.threads.submit(partial(self._target, **args)).wait(None)
                except ValueError as error:
                    if self._is_model:
                        raise WrongArgs(error) from None
                    raise
            else:
                self._instance = partial(self._target, **self._args)
            self.threads.add(self._concurrency - 1)
        return str(self._instance.device) if self._is_model else None

    def submit(self, batch: pa.RecordBatch, outputs: pa.Schema) -> Call:
        from ._results import to_arrays

        def call() -> tuple[list[pa.Array], int]:
            result = self._instance(batch)
            return to_arrays(result, outputs, len(batch)), getattr(result, "_rows_cut", 0)

        return self.threads.submit(call)

    def release(self) -> None:
        """Frees a model's memory now, although a traceback may keep this object."""
        self._instance = None


class Call:
    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Callable[[], Any] | None = work
        self._outcomes: list[tuple[Any, BaseException | None]] = []
        self._has_ended = threading.Event()

    def wait(self, seconds: float | None) -> Any:
        """None if the call has not ended by then."""
        if not self._has_ended.wait(seconds):
            return None
        result, error = self._outcomes[0]
        if error is not None:
            raise error
        return result

    def cancel(self) -> None:
        self._end(None, Closed())

    def run(self) -> None:
        if (work := self._work) is not None:
            try:
                self._end(work(), None)
            except BaseException as error:
                self._end(None, error)

    def _end(self, result: Any, error: BaseException | None) -> None:
        self._work = None
        self._outcomes.append((result, error))
        self._has_ended.set()


class Threads:
    """Unlike those of `concurrent.futures`, these do not keep Python from exiting while a call is stuck."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: set[Call] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def add(self, count: int) -> None:
        with self._lock:
            for _ in range(0 if self._is_closed else count):
                self._threads.append(threading.Thread(target=self._serve, name="rocpipe-stage", daemon=True))
                self._threads[-1].start()

    def submit(self, work: Callable[[], Any]) -> Call:
        call = Call(work)
        with self._lock:
            if self._is_closed:
                raise Closed
            self._unfinished.add(call)
            self._queue.put(call)
        return call

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for call in self._unfinished:
                call.cancel()
            for _ in self._threads:
                self._queue.put(None)

    def join(self, interrupt_at: float, deadline: float) -> None:
        running, interrupted = [it for it in self._threads if it is not threading.current_thread()], set()
        while (running := [it for it in running if it.is_alive()]) and time.monotonic() < deadline:
            if time.monotonic() >= interrupt_at:
                interrupted |= {it for it in running if it not in interrupted and _interrupt(it.ident or 0)}
            running[0].join(0.005)

    def _serve(self) -> None:
        while (call := self._queue.get()) is not None:
            call.run()
            with self._lock:
                self._unfinished.discard(call)
            # Its batch would otherwise stay in memory while this thread is idle.
            del call


def _interrupt(thread_id: int) -> bool:
    """Raises `SystemExit` in a thread, unless it is importing: that could leave a broken module, or a lock held."""
    frame = sys._current_frames().get(thread_id)
    if frame is None or any("importlib._bootstrap" in it.f_code.co_filename for it, _ in traceback.walk_stack(frame)):
        return False
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(SystemExit))
    return True


def traceback_of(error: BaseException) -> str:
    """Without the frames of this file, which are the same for every error."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != __file__]
    return "".join(summary.format())
