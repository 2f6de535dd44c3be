"""Finds a stage's function, and the source code that goes into the fingerprint."""

import codecs
import contextlib
import difflib
import importlib
import inspect
import itertools
import linecache
import os
import struct
import sys
import traceback
import warnings
from collections.abc import Iterator
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import PipelineWarning

_module_numbers = itertools.count()
# For each module's name, its `__spec__`, which a reload replaces, and its source when that spec was first seen.
_seen: dict[str, tuple[object, bytes]] = {}


class Mistake(Exception):
    """Its arguments are the stage's key that is wrong, what is wrong, and a hint."""


class Importer:
    def __init__(self) -> None:
        self._folders: list[str] = []
        self._earlier_modules = set(sys.modules)
        self._files: dict[Path, tuple[ModuleType, bytes]] = {}

    def find(self, folder: os.PathLike[str], where: os.PathLike[str] | str, name: str) -> tuple[Any, bytes | None]:
        """`where` is a file's path, or a module's dotted name."""
        if isinstance(where, str):
            with _importing(where):
                self._search_in(Path(folder))
                module = importlib.import_module(where)
            _check_not_hidden(where.partition(".")[0], os.path.abspath(folder))
            function = _attribute(module, name, where)
            source = _imported_source(module, function)
        else:
            with _importing(where):
                self._search_in(Path(where).parent)
                self._search_in(Path(folder))
                module, source = self._run_file(Path(where))
            function = _attribute(module, name, where)
        # Python reads a file the same with or without these, and a checkout on another system may add them.
        return function, source and source.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")

    def close(self) -> None:
        """Forgets the modules that came from the pipeline's folders. The next one may have others of those names."""
        new = {name: module for name, module in sys.modules.copy().items() if name not in self._earlier_modules}
        ours = {name for name, module in new.items() if "." not in name and _folder_of(module) in self._folders}
        ours.update(module.__name__ for module, _ in self._files.values())
        for name in new:
            if name.partition(".")[0] in ours:
                sys.modules.pop(name, None)
        for folder in self._folders:
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)
        self._files, self._folders = {}, []

    def _search_in(self, folder: Path) -> None:
        """It comes last, so that a user's `tokenize.py` does not hide Python's."""
        self._folders.append(os.path.abspath(folder))
        sys.path.append(self._folders[-1])
        importlib.invalidate_caches()

    def _run_file(self, path: Path) -> tuple[ModuleType, bytes]:
        """Each command runs the file anew, from the very bytes that it hashes."""
        if path not in self._files:
            source = path.read_bytes()
            module = ModuleType(f"_rocpipe_stage_{next(_module_numbers)}")
            module.__file__ = os.path.abspath(path)
            linecache.checkcache(module.__file__)
            # Dataclasses and pickle look a class's module up by its name.
            sys.modules[module.__name__] = module
            exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
            self._files[path] = module, source
        return self._files[path]


def check_args(function: Any, args: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        # Some functions that are written in C have none.
        return
    is_class = inspect.isclass(function)
    try:
        signature.bind(*(() if is_class else ("batch",)), **args)
    except TypeError as error:
        call = "the class is made as Class(**args)" if is_class else "it is called as function(batch, **args)"
        names = ", ".join(signature.parameters) or "nothing"
        title = f"the function does not take these arguments: {error}"
        raise Mistake("args" if args else "function", title, f"{call}, and takes {names}") from None


@contextlib.contextmanager
def _importing(where: object) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise Mistake("function", f"cannot import {where}", _in_one_line(error)) from None


def _folder_of(module: ModuleType | None) -> str | None:
    """The entry of `sys.path` in which a top-level module was found."""
    spec = getattr(module, "__spec__", None)
    places = [*(spec.submodule_search_locations or []), spec.origin] if spec else [None]
    return places[0] and os.path.dirname(os.path.abspath(places[0]))


def _check_not_hidden(name: str, folder: str) -> None:
    """The file beside the pipeline is surely the one that is meant."""
    beside, found = PathFinder.find_spec(name, [folder]), _folder_of(sys.modules.get(name))
    if beside and beside.origin and found and os.path.realpath(found) != os.path.realpath(folder):
        title = f"Python has a module `{name}` from {found}, which hides {beside.origin}"
        raise Mistake("function", title, 'rename it, or name its file, as in "score.py:score"')


def _attribute(module: ModuleType, name: str, where: object) -> Any:
    if not hasattr(module, name):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean `{nearest[0]}`?" if nearest else f"it has {', '.join(known) or 'no function'}"
        raise Mistake("function", f"there is no `{name}` in {where}", hint)
    function = getattr(module, name)
    if not callable(function) or (inspect.isclass(function) and "__call__" not in dir(function)):
        raise Mistake("function", f"`{name}` cannot be called", "name a function, or a class that has `__call__`")
    if inspect.iscoroutinefunction(function):
        raise Mistake("function", f"`{name}` is async", "call it with `asyncio.run` from a plain function")
    return function


def _imported_source(module: ModuleType, function: Any) -> bytes | None:
    """That of the named module, and of the one in its package that defines the function."""
    home = inspect.getmodule(function) or module
    is_elsewhere = home is not module and home.__name__.partition(".")[0] == module.__name__.partition(".")[0]
    try:
        return b"".join(map(_source_of, [module, home] if is_elsewhere else [module]))
    except (OSError, TypeError):
        pass
    # A notebook has no file, but keeps the text of its functions.
    try:
        source = inspect.getsource(function).encode()
    except (OSError, TypeError):
        return None
    advice = "if you change anything else that it uses, change the stage's `version`"
    warnings.warn(f"the function has no file, so only its own text is in the fingerprint; {advice}", PipelineWarning, 1)
    return source


def _source_of(module: ModuleType) -> bytes:
    path = Path(inspect.getfile(module))
    source = path.read_bytes()
    seen = _seen.get(module.__name__)
    has_changed = source != seen[1] if seen and seen[0] is module.__spec__ else _is_newer_than_its_import(module, path)
    if has_changed:
        title = f"{path} has changed since Python imported it"
        raise Mistake("function", title, "the old code would run; restart Python, or call `importlib.reload`")
    _seen[module.__name__] = module.__spec__, source
    return source


def _is_newer_than_its_import(module: ModuleType, path: Path) -> bool:
    """An import notes the source's time and size in its compiled file, if it may write one."""
    compiled = getattr(module.__spec__, "cached", None)
    if not compiled or sys.dont_write_bytecode or not isinstance(module.__loader__, SourceFileLoader):
        return False
    if not os.access(compiled, os.R_OK) or not os.access(os.path.dirname(compiled), os.W_OK):
        return False
    with open(compiled, "rb") as file:
        _, uses_hash, *noted = struct.unpack("<4I", file.read(16))
    return not uses_hash and noted != [int(path.stat().st_mtime) % 2**32, path.stat().st_size]


def _in_one_line(error: BaseException) -> str:
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.name == "<module>"]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
