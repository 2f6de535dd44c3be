"""The `rocpipe` command. It is the binary's, and can also run `python` stages."""

import signal
import sys
import time

from . import _native
from ._functions import Functions

CLOSING_SECONDS = 0.3


def main() -> None:
    # Python's own handler would only set a flag, which nothing reads while the command runs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # What a stage prints must not get into the object of --json.
    sys.stdout = sys.stderr
    functions = Functions()
    status = _native.main(sys.argv, functions)
    functions.close(time.monotonic() + CLOSING_SECONDS)
    sys.exit(status)


if __name__ == "__main__":
    main()
