"""The `rocpipe` command. It is the binary's, and can also run `python` stages."""

import functools
import os
import signal
import sys
import time

from . import _native
from ._functions import Functions

CLOSING_SECONDS = 0.5


def main() -> None:
    # Python's own handler would only set a flag, which nothing reads while the command runs.
    _use_default_signals()
    # A stage's fork would have the command's handlers without their thread, and so could not be stopped.
    os.register_at_fork(after_in_child=_use_default_signals)
    functions = Functions(before_import=_divert_stdout)
    status = _native.main(sys.argv, functions)
    functions.close(time.monotonic() + CLOSING_SECONDS)
    sys.exit(status)


def _use_default_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


@functools.cache
def _divert_stdout() -> None:
    """What a stage or its subprocesses print must not get into the object of --json."""
    _native.keep_stdout_for_results()
    os.dup2(2, 1)
    sys.stdout = sys.stderr


if __name__ == "__main__":
    main()
