"""Hugging Face models as the functions of `python` stages. They run through PyTorch, on ROCm, CUDA or the CPU."""

try:
    import torch
    import transformers
except ImportError as error:
    raise ImportError(f"rocpipe.models needs the extra `models`, as in pip install '.[models]': {error}") from error

from ._files import ModelFiles
from ._model import Model
from ._sentence import SentenceLayers

__all__ = ["Classifier", "Embedder"]


class Embedder(Model):
    """Gives each row the vector that `sentence-transformers` does."""

    _OUTPUT = "embedding"

    def _load(self, files: ModelFiles, config: transformers.PretrainedConfig, dtype: torch.dtype) -> None:
        self._layers = SentenceLayers(files).to(self.device)
        self._settings = self._layers.text_settings
        loader = transformers.AutoModelForTextEncoding if config.is_encoder_decoder else transformers.AutoModel
        # BERT's pooler is not part of a sentence's vector, and many checkpoints leave it out.
        self._network = files.network(loader, dtype, may_lack="pooler.")

    def _forward(self, ids: torch.Tensor, mask: torch.Tensor, is_padded: bool) -> torch.Tensor:
        return self._layers(self._call_network(ids, mask, is_padded)[0], mask)


class Classifier(Model):
    """Gives each row the logits of a sequence classifier, in the order of its `id2label`."""

    _OUTPUT = "logits"

    def _load(self, files: ModelFiles, config: transformers.PretrainedConfig, dtype: torch.dtype) -> None:
        self._network = files.network(transformers.AutoModelForSequenceClassification, dtype)
        if getattr(config, "pad_token_id", None) is None:
            # A decoder finds a row's end by its padding. With no id for that, `transformers` takes one row at a time.
            self._batch_tokens = 1

    def _forward(self, ids: torch.Tensor, mask: torch.Tensor, is_padded: bool) -> torch.Tensor:
        return self._call_network(ids, mask, is_padded).logits
