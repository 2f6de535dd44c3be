"""Reads the mock Hub in HF_ENDPOINT with Hugging Face's own client, and prints what it found as JSON."""

import json
from pathlib import Path

import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem, hf_hub_download

hub = HfFileSystem()
paths = hub.glob("datasets/org/open/**/[a-z]*.parquet") + hub.glob("datasets/org/open@refs/convert/parquet/*/*.parquet")
ids = []
for path in paths:
    with hub.open(path) as file:
        ids += pq.read_table(file)["id"].to_pylist()

downloaded = Path(hf_hub_download("org/open", "data/c[1].jsonl", repo_type="dataset"))
cached = Path(hf_hub_download("org/open", "inner/tokenizer.json", local_files_only=True))
found = {
    "ids": sorted(ids),
    "downloaded_lines": len(downloaded.read_text().splitlines()),
    "cached_model": json.loads(cached.read_text())["model"]["type"],
}
print(json.dumps(found))
