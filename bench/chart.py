#!/usr/bin/env python3
"""Draw the chart of docs/performance.md from what `headline.py --json` wrote.

chart.py OUT.svg RESULTS.json...
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

LABELS = {
    "gpt2": "GPT-2",
    "llama3": "Llama 3",
    "zstd_output": "zstd output",
    "zstd_input": "zstd input",
    "one_copy": "One copy (133 MB)",
}


def main(out: str, *files: str) -> None:
    results = {job: result for file in files for job, result in json.loads(Path(file).read_text()).items()}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    jobs = [results[job] for job in LABELS]
    for shift, name, colour, seconds in (
        (-0.2, "rocpipe", "#3b75b8", [job["wall_s"] for job in jobs]),
        (0.2, "gigatoken + pyarrow", "#b0b0b0", [job["peer"]["wall_s"] for job in jobs]),
    ):
        rates = [job["text_bytes"] / time / 1e9 for job, time in zip(jobs, seconds, strict=True)]
        bars = axes.barh([place + shift for place in range(len(jobs))], rates, 0.38, color=colour, label=name)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(jobs)), list(LABELS.values()))
    axes.invert_yaxis()
    axes.set_xlabel("GB of text a second, Parquet to Parquet, whole process")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
