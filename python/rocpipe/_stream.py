from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._command import Command
from ._errors import RunError

if TYPE_CHECKING:
    import pyarrow as pa


class Stream:
    """An iterator of record batches, from `rocpipe.stream`. Its threads stop when it is closed or dropped."""

    __module__ = "rocpipe"

    def __init__(self, command: Command) -> None:
        self._command = command
        self._has_ended = False
        self.schema: pa.Schema = command.next()

    @property
    def report(self) -> dict[str, Any] | None:
        """The counts of rows and tokens, once the last batch has been read."""
        return self._command.report

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> pa.RecordBatch:
        if self._has_ended:
            raise StopIteration
        # Ending quietly would pass off some of the rows as all of them.
        if not self._command.close.alive:
            raise RunError("this stream was closed, or failed, before its end; start a new one")
        batch = self._command.next()
        if batch is None:
            self._has_ended = True
            raise StopIteration
        return batch

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(self.schema, self).__arrow_c_stream__(requested_schema)

    def close(self) -> None:
        self._command.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
