"""Finds a stage's function, and the source code that goes into the fingerprint."""

import contextlib
import difflib
import importlib
import importlib.util
import inspect
import itertools
import linecache
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

_module_numbers = itertools.count()
# For each module's name, its `__spec__`, which a reload replaces, and its source when that spec was first seen.
_seen: dict[str, tuple[object, bytes]] = {}


class Mistake(Exception):
    """Its arguments are the stage's key that is wrong, what is wrong, and a hint."""


class Importer:
    def __init__(self) -> None:
        self._folders: list[str] = []
        self._files: dict[Path, tuple[ModuleType, bytes]] = {}

    def find(self, folder: os.PathLike[str], where: os.PathLike[str] | str, name: str) -> tuple[Any, bytes | None]:
        """`where` is a file's path, or a module's dotted name."""
        source = None
        try:
            if isinstance(where, str):
                self._search_in(Path(folder))
                module = importlib.import_module(where)
            else:
                module, source = self._run_file(Path(where))
        except (Exception, SystemExit) as error:
            raise Mistake("function", f"cannot import {where}", _in_one_line(error)) from None
        function = _attribute(module, name, where)
        return function, _imported_source(module, function) if source is None else source

    def close(self) -> None:
        for module, _ in self._files.values():
            sys.modules.pop(module.__name__, None)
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
            self._search_in(path.parent)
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
        # A notebook has no file, but keeps the text of its functions.
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(function).encode()
        return None


def _source_of(module: ModuleType) -> bytes:
    source = Path(inspect.getfile(module)).read_bytes()
    spec, first_source = _seen.setdefault(module.__name__, (module.__spec__, source))
    if spec is module.__spec__ and source != first_source:
        title = f"{module.__file__} has changed since Python imported it"
        raise Mistake("function", title, "the old code would run; restart Python, or call `importlib.reload`")
    _seen[module.__name__] = module.__spec__, source
    return source


def _in_one_line(error: BaseException) -> str:
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.name == "<module>"]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
