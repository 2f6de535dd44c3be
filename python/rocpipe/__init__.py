"""Turns a corpus into training data. A pipeline is the path of a TOML file, or a dict with that file's structure.

>>> report = rocpipe.run("pipeline.toml")
>>> for batch in rocpipe.stream("pipeline.toml"): ...
"""

# Nothing here imports pyarrow, which would slow the start of every command.
from . import _native
from ._api import check, preview, run, stream
from ._errors import Error, PipelineError, PipelineWarning, RunError
from ._stream import Stream

__all__ = ["Error", "PipelineError", "PipelineWarning", "RunError", "Stream", "check", "preview", "run", "stream"]
__version__: str = _native.VERSION
