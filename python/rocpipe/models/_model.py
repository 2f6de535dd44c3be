"""What `Embedder` and `Classifier` share: loading, and taking a batch through the network."""

import inspect
import threading
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._files import ModelFiles
from ._sentence import TextSettings
from ._tokens import Tokenizer, Tokens

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
# A GPU needs this many to hide the time that Python takes to launch its kernels. A CPU is faster within its cache.
GPU_BATCH_TOKENS, CPU_BATCH_TOKENS = 65_536, 2_048
# `transformers` gives a huge number for a tokenizer that has no limit.
NO_LIMIT = 10**9
# cuDNN's attention is 3% faster, but prepares for each new shape, which made a run on an H200 three times as slow.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# All models share it, because PyTorch has one choice of attention for the whole process.
_forward_lock = threading.Lock()


class Result(dict[str, pa.Array]):
    """The stage adds `_rows_cut` to the report's counter."""

    _rows_cut = 0


class Model:
    """Several threads may call it. One has the device, while the others tokenize or wait for their results."""

    _OUTPUT: str
    _network: Any
    _settings = TextSettings()

    def __init__(
        self,
        model: str,
        *,
        revision: str | None = None,
        dtype: str = "float32",
        max_tokens: int | None = None,
        prefix: str | None = None,
        batch_tokens: int | None = None,
        device: str = "auto",
        output: str | None = None,
    ) -> None:
        if dtype not in DTYPES:
            raise ValueError(f"dtype is {dtype!r}; use one of {', '.join(DTYPES)}")
        for name, value in {"max_tokens": max_tokens, "batch_tokens": batch_tokens}.items():
            if value is not None and (not isinstance(value, int) or value < 1):
                raise ValueError(f"{name} is {value!r}; expected a whole number, 1 or more")
        self.device = _choose_device(device)
        self._batch_tokens = batch_tokens or (CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS)
        self._output = output or self._OUTPUT

        files = ModelFiles(str(model), revision)
        config, theirs = files.load(transformers.AutoConfig), files.load(transformers.AutoTokenizer)
        self._load(files, config, DTYPES[dtype])
        self._network.to(self.device).eval()
        # A decoder would otherwise keep every layer's keys and values.
        self._options = (
            {"use_cache": False} if "use_cache" in inspect.signature(self._network.forward).parameters else {}
        )
        self._padding_id = getattr(config, "pad_token_id", None) or 0

        prefix = self._settings.prefix if prefix is None else prefix
        if prefix and not self._settings.pools_prefix:
            raise ValueError(f"{model} leaves a prefix out of its pooling, which Embedder cannot do")
        max_tokens = _token_limit(max_tokens or self._settings.max_tokens, self._network, theirs)
        vocabulary = self._network.get_input_embeddings().num_embeddings
        self._tokenizer = Tokenizer(theirs, max_tokens, prefix, self._settings.lowercases, vocabulary)

    def __call__(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """A row that is null, or has no tokens, gets a null."""
        if batch.num_columns != 1:
            raise ValueError(f"a model takes one column, and not {batch.schema.names}")
        tokens = self._tokenizer(batch.column(0))
        result = Result({self._output: pa.nulls(len(batch), pa.list_(pa.float32()))})
        if len(tokens.rows):
            values, has_value = self._run(tokens), np.zeros(len(batch), bool)
            has_value[tokens.rows] = True
            offsets = np.concatenate([[0], np.cumsum(has_value) * values.shape[1]]).astype(np.int32)
            result[self._output] = pa.ListArray.from_arrays(offsets, values.reshape(-1), mask=pa.array(~has_value))
        result._rows_cut = tokens.rows_cut
        return result

    @torch.inference_mode()
    def _run(self, tokens: Tokens) -> np.ndarray:
        """Returns the results in the order of the rows. Rows are padded on the device, which leaves the host free."""
        on_gpu = self.device.type == "cuda"
        on_host = [torch.from_numpy(it) for it in (tokens.ids, tokens.starts, tokens.lengths, np.argsort(tokens.rows))]
        on_host = [tensor.pin_memory() if on_gpu else tensor for tensor in on_host]
        with _forward_lock, sdpa_kernel(ATTENTION):
            ids, starts, lengths, order = (tensor.to(self.device, non_blocking=on_gpu) for tensor in on_host)
            results = []
            for group in tokens.groups(self._batch_tokens):
                longest, shortest = tokens.lengths[group][[0, -1]].tolist()
                positions = torch.arange(longest, device=self.device)
                mask = positions < lengths[group, None]
                padded = ids[(starts[group, None] + positions) * mask].long().masked_fill_(~mask, self._padding_id)
                # A view, such as that of the first token, would keep all tokens' vectors.
                results.append(self._forward(padded, mask, shortest < longest).to(torch.float32, copy=True))
            values = torch.cat(results)[order].to("cpu", non_blocking=on_gpu)
            if on_gpu:
                copied = torch.cuda.Event(blocking=True)
                copied.record(torch.cuda.current_stream(self.device))
        if on_gpu:
            # The next call queues its work in the meantime.
            copied.synchronize()
        return np.asarray(values.numpy())

    def _call_network(self, ids: torch.Tensor, mask: torch.Tensor, is_padded: bool) -> Any:
        # Given a mask, `transformers` waits for the device to learn whether it hides anything.
        return self._network(input_ids=ids, attention_mask=mask.long() if is_padded else None, **self._options)

    def _load(self, files: ModelFiles, config: transformers.PretrainedConfig, dtype: torch.dtype) -> None:
        """Sets `_network`."""
        raise NotImplementedError

    def _forward(self, ids: torch.Tensor, mask: torch.Tensor, is_padded: bool) -> torch.Tensor:
        raise NotImplementedError


def _choose_device(name: str) -> torch.device:
    """`name` is written as for `--device`, of whose GPUs the first is taken. PyTorch calls AMD's `cuda` too."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name.replace("hip", "cuda").partition(",")[0])
    if device.type != "cuda":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(f"PyTorch {torch.__version__} has no device {name}; install its ROCm or CUDA build")
    return torch.device("cuda", device.index or 0)


def _token_limit(wanted: int | None, network: Any, tokenizer: Any) -> int | None:
    positions = getattr(network.config, "max_position_embeddings", -1)
    # RoBERTa and its kin number the positions from after the padding's id.
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1
    positions = positions if positions > 0 else NO_LIMIT
    if wanted and wanted > positions:
        raise ValueError(f"max_tokens is {wanted}, and the model has {positions} positions")
    limit = wanted or min(tokenizer.model_max_length, positions)
    return int(limit) if limit < NO_LIMIT else None
