"""Reads a model's files, from a folder or from the Hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from transformers.utils import logging


@dataclass(frozen=True)
class ModelFiles:
    model: str
    revision: str | None

    def load(self, loader: Any, **options: Any) -> Any:
        """`loader` is a class of `transformers`. Code that comes with a model is never run."""
        return loader.from_pretrained(self.model, revision=self.revision, trust_remote_code=False, **options)

    def network(self, loader: Any, dtype: torch.dtype, may_lack: str | None = None) -> torch.nn.Module:
        shows_progress = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            network, loaded = self.load(loader, dtype=dtype, output_loading_info=True)
        finally:
            if shows_progress:
                logging.enable_progress_bar()
        # `transformers` only logs that it has drawn such weights at random.
        missing = sorted(name for name in loaded["missing_keys"] if may_lack is None or may_lack not in name)
        if missing:
            raise ValueError(f"{self.model} is no {type(network).__name__}: it lacks {', '.join(missing[:4])}")
        return network

    def path(self, name: str) -> Path | None:
        """None if the model has no such file."""
        if Path(self.model).is_dir():
            return Path(self.model, name) if Path(self.model, name).is_file() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.model, name, revision=self.revision))
        except LocalEntryNotFoundError as error:
            # A mirror may answer with a plain 404, without the Hub's header that says what is missing.
            if getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404:
                return None
            # With no network, a file is known to be absent only if the cache has noted that.
            if huggingface_hub.try_to_load_from_cache(self.model, name, revision=self.revision) is None:
                raise
            return None
        except EntryNotFoundError:
            return None

    def json(self, name: str) -> Any:
        path = self.path(name)
        return json.loads(path.read_bytes()) if path else {}
