from typing import Any


class Error(Exception):
    """The base of rocpipe's exceptions."""

    __module__ = "rocpipe"


class PipelineError(Error):
    """A mistake in a pipeline or a keyword. No row was read, and the command would exit with 2."""

    __module__ = "rocpipe"


class RunError(Error):
    """A failure while running, for which the command would exit with 1."""

    __module__ = "rocpipe"

    report: dict[str, Any] | None = None
    """What was done despite the error. None if the work had not begun."""


class PipelineWarning(UserWarning):
    """What the command prints after `warning:`."""

    __module__ = "rocpipe"
