#!/usr/bin/env python3
"""Collect one real tokenizer.json of each family.

    make_tokenizers.py OUT_DIR        (needs requirements.txt)

Seven come from the Hugging Face Hub. The rest are converted from the files in their makers' own Python
packages. They keep their makers' licences: build them, don't commit them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mistral_common
import sentencepiece
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, normalizers
from transformers import LlamaTokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.integrations.mistral.tokenizer import MistralConverter

HUB = {
    "gpt2": "openai-community/gpt2",
    "pythia": "EleutherAI/pythia-70m",
    "modernbert": "answerdotai/ModernBERT-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
    "xlmr": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
}
# name: (ranks file, the source file that holds its split pattern, that variable's name)
RANKS = {
    "llama3": ("llama_models/llama3/tokenizer.model", "llama_models/llama3/tokenizer.py", "pat_str"),
    "llama4": ("llama_models/llama4/tokenizer.model", "llama_models/llama4/tokenizer.py", "O200K_PATTERN"),
    "qwen": ("qwen_agent/utils/qwen.tiktoken", "qwen_agent/utils/tokenization_qwen.py", "PAT_STR"),
}


def from_ranks(out: Path, scratch: Path) -> None:
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            scratch,
            "llama-models==0.3.0",
            "qwen-agent==0.0.34",
        ],
        check=True,
    )
    for name, (ranks, source, variable) in RANKS.items():
        pattern = re.findall(variable + r' = r("""|")(.*?)\1', (scratch / source).read_text())[0][1]
        specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"] if name == "qwen" else None
        tokenizer = TikTokenConverter(str(scratch / ranks), pattern, extra_special_tokens=specials).converted()
        if name == "qwen":
            tokenizer.normalizer = normalizers.NFC()
        tokenizer.save(str(out / f"{name}.json"), pretty=False)


def from_mistral(out: Path, scratch: Path) -> None:
    data = Path(mistral_common.__file__).parent / "data"
    MistralConverter(str(data / "tekken_240911.json")).converted().save(str(out / "tekken.json"), pretty=False)

    model = shutil.copy(data / "tokenizer.model.v1", scratch / "tokenizer.model")
    spec = json.loads(LlamaTokenizer.from_pretrained(scratch).backend_tokenizer.to_str())
    # transformers orders merges by id, SentencePiece by score.
    scores, vocab = sentencepiece.SentencePieceProcessor(model_file=str(model)), spec["model"]["vocab"]
    spec["model"]["merges"].sort(key=lambda pair: -scores.get_score(vocab[pair[0] + pair[1]]))
    Tokenizer.from_str(json.dumps(spec)).save(str(out / "mistral_sp.json"), pretty=False)


def main(folder: str) -> None:
    os.environ["TIKTOKEN_CACHE_DIR"] = ""  # Its cache goes by path, and ours are temporary.
    out = Path(folder)
    out.mkdir(parents=True, exist_ok=True)
    for name, repo in HUB.items():
        shutil.copyfile(hf_hub_download(repo, "tokenizer.json"), out / f"{name}.json")
    for convert in (from_ranks, from_mistral):
        with tempfile.TemporaryDirectory() as scratch:
            convert(out, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
