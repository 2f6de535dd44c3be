#!/usr/bin/env python3
"""Draw the chart of docs/performance.md from what `headline.py --json` wrote.

chart.py OUT.svg RESULTS.json...
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

LABELS = {
    "gpt2": "Parquet to ids: GPT-2",
    "llama3": "Llama 3",
    "deepseek": "DeepSeek V3",
    "gemma3": "Gemma 3",
    "xlmr": "XLM-R",
    "filter": "A filter, writing text",
    "text": "Text written beside the ids",
    "lines": "A row for each line",
    "jsonl": "JSON Lines",
    "jsonl_zst": "JSON Lines, zstd",
    "jsonl_gz": "JSON Lines, gzip",
}


def main(out: str, *files: str) -> None:
    results = {job: result for file in files for job, result in json.loads(Path(file).read_text()).items()}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7.5, 4.4), layout="constrained")
    jobs = [results[job] for job in LABELS]
    rates = [job["text_bytes"] / job["wall_s"] / 1e9 for job in jobs]
    axes.bar_label(axes.barh(range(len(jobs)), rates, 0.7, color="#3b75b8", label="rocpipe"), fmt="%.1f", padding=3)
    peers = {place: job["text_bytes"] / job["peer"]["wall_s"] / 1e9 for place, job in enumerate(jobs) if "peer" in job}
    bars = axes.barh(list(peers), list(peers.values()), 0.7, color="#b0b0b0", label="gigatoken + pyarrow")
    axes.bar_label(bars, fmt="%.1f", padding=3, color="white")
    axes.set_yticks(range(len(jobs)), list(LABELS.values()))
    axes.invert_yaxis()
    axes.set_xlabel("GB of text a second, whole process")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
