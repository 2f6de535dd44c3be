"""Makes the folder that examples run in: a small file at each path that the manual names.

A Hub name that exists as a local path is read from there, so the published models have stand-ins under their own names.
"""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pages import BLOCKS, REPOSITORY
from safetensors.numpy import load_file, save_file

import rocpipe

SAMPLE = REPOSITORY / "sample-data"
COPIES = {
    "tokenizer.json": [
        "openai-community/gpt2/tokenizer.json",
        "Qwen/Qwen3-8B/tokenizer.json",
        "potion-base-8M/tokenizer.json",
    ],
    "languages.bin": ["lid.176.ftz", "hub/julien-c/fasttext-language-id/lid.176.ftz"],
    "embeddings.safetensors": ["embeddings.safetensors"],
    "quality.safetensors": ["quality.safetensors"],
    "chat-model": ["HuggingFaceTB/SmolLM2-135M-Instruct"],
}
DEDUP = {"op": "dedup", "input": "text"}


def write(path, contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(contents if isinstance(contents, bytes) else contents.encode())


def write_rows(path, rows):
    lines = "".join(json.dumps(row) + "\n" for row in rows) if ".jsonl" in path else ""
    write(path, pa.compress(lines.encode(), "zstd", asbytes=True) if path.endswith(".zst") else lines)
    if path.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), path)


def copy_checkout():
    for folder in ["pipelines", "sample-data", "docs/examples"]:
        shutil.copytree(REPOSITORY / folder, folder, ignore=shutil.ignore_patterns("out"))


def write_inputs():
    lines = pa.input_stream(SAMPLE / "web/shard-0.jsonl.zst").read().splitlines()
    pages = [json.loads(line) for line in lines]
    others = {
        "title": "Notes",
        "score": 0.75,
        "dump": "2024-10",
        "meta": {"date": "2024-03-01", "year": 2024},
        "tags": ["notes"],
        "extra": 1,
        "patches": bytes(2 * 768),
        **dict.fromkeys("abc", [0.5] * 512),
    }
    rows = [{"id": page["id"], "text": page["text"], "url": page["url"], **others} for page in pages]
    write_rows("corpus/part-0.parquet", rows[:100])
    write_rows("corpus/part-1.parquet", rows[100:])
    write_rows("partitioned/lang=en/part-0.parquet", rows[:10])
    write_rows("web/a.parquet", pages[:100])
    write_rows("hub/datasets/HuggingFaceFW/fineweb-edu/sample/10BT/a.parquet", pages[:10])
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello."}]
    write_rows("conversations/a.jsonl", [{"messages": turns}])
    write_rows("more/a.jsonl.zst", pages[:10])
    code = [{"id": f"file-{page['id']}", "content": page["text"]} for page in pages[100:]]
    write_rows("code/a.parquet", code)
    write_rows("hub/datasets/OWNER/NAME/data/a.jsonl.zst", code)

    question = "Which of these four numbers is the sum of seven and twelve, if any of them is?"
    write_rows("evals/a.jsonl", [{"question": question, "choices": {"text": ["19", "20"]}, "answer": "19"}])
    for folder in ["openai/gsm8k/main", "cais/mmlu/all"]:
        item = {"question": question, "choices": ["19", "20"], "answer": "19"}
        write_rows(f"hub/datasets/{folder}/test-0.parquet", [item])
    write("blocked-domains.txt", "example.com\n")


def write_models():
    for source, targets in COPIES.items():
        for target in map(Path, targets):
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (SAMPLE / source).is_dir() else shutil.copy)(SAMPLE / source, target)
    (table,) = load_file("embeddings.safetensors").values()
    save_file({"embeddings": table}, "potion-base-8M/model.safetensors")
    write("potion-base-8M/config.json", "{}")
    shutil.copytree("potion-base-8M", "hub/minishlab/potion-base-8M")
    write(bert := "hub/sentence-transformers/all-MiniLM-L6-v2/model.safetensors", "")
    save_file({"embeddings.word_embeddings.weight": table}, bert)
    save_file({"weight": np.ones((512, 3), np.float32)}, "r.safetensors")
    write("quality.bin", (SAMPLE / "languages.bin").read_bytes().replace(b"__label__en", b"__label__hq"))
    write("ranks.tiktoken", "".join(f"{base64.b64encode(bytes([byte])).decode()} {byte}\n" for byte in range(256)))
    write("vocab.json", json.dumps(["<pad>", "<unk>", "a", "ab"]))
    write_transformers(vocabulary=len(table))


def write_transformers(vocabulary):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(SAMPLE / "tokenizer.json"))
    for name, kind in [
        ("sentence-transformers/all-MiniLM-L6-v2", transformers.BertModel),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", transformers.BertForSequenceClassification),
        ("HuggingFaceFW/fineweb-edu-classifier", transformers.BertForSequenceClassification),
    ]:
        model = kind(transformers.BertConfig(vocab_size=vocabulary, num_labels=1, **sizes))
        if hasattr(model, "classifier"):
            model.classifier.bias.data.fill_(3)
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)


def write_jobs():
    """`pipeline.toml` is the first example of its page, and `out/` its finished output."""
    write("pipeline.toml", next(block.text for block in BLOCKS if block.page == "pipeline.md"))
    write("score.py", next(block.text for block in BLOCKS if block.is_named_by(("python-stage.md", "def score"))))
    mix = next(block.text for block in BLOCKS if block.page == "training-sets.md")
    write("dedup-and-mix.toml", mix.replace('"out/"', '"mixed/"') + '[[stage]]\nop = "dedup"\ninput = "text"\n')
    rocpipe.run("pipeline.toml", device="cpu")
    for earlier in ["out-2025", "s3/bucket/out-2024"]:
        rocpipe.run({"input": {"path": "more"}, "stage": [DEDUP], "output": {"path": earlier}}, device="cpu")


def fill():
    copy_checkout()
    write_inputs()
    write_models()
    write_jobs()
