#!/usr/bin/env python3
"""Compare the filters with datatrove and the fastText library, in megabytes of text a CPU-second.

    filters_cpu.py ROCPIPE FILTER_DATA

Our time is a whole process's on one thread, from Parquet to Parquet. A peer's is only that of its calls, on text in
memory, and datatrove gets a smaller sample. It also times loading a blocklist of five million domains.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fasttext
import pyarrow.parquet as pq
from datatrove.data import Document
from datatrove.pipeline import filters

from filters import LANGUAGE, QUALITY
from measure import Result, measure, median

RUNS = 3
COPIES = 8
DATATROVE_DOCUMENTS = 200
FASTTEXT_DOCUMENTS = 3000
BLOCKED_DOMAINS = 5_000_000


def ours(rocpipe: str, stage: str, sources: list[Path]) -> Result:
    results = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "in").mkdir()
            for copy, source in enumerate(sources):
                Path(scratch, f"in/{copy}.parquet").symlink_to(source)
            pipeline = Path(scratch, "pipeline.toml")
            pipeline.write_text(f'[input]\npath = "in"\n[[stage]]\n{stage}\n[output]\npath = "out"\ncolumns = ["id"]')
            results.append(measure(rocpipe, "run", pipeline, "--json", "--device", "cpu", "--threads", "1"))
    return median(results)


def rate(work: Callable[[str], object], texts: list[str]) -> float:
    work(texts[0])  # The first call loads a model.
    start = time.process_time()
    for text in texts:
        work(text)
    return sum(len(text.encode()) for text in texts) / (time.process_time() - start) / 1e6


def datatrove() -> Callable[[str], bool]:
    sets = [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ]

    def passes(text: str) -> bool:
        document = Document(text, id="")
        return all(rules.filter(document) is True for rules in sets)

    return passes


def main(rocpipe: str, folder: str) -> None:
    data = Path(folder).resolve()
    model = fasttext.load_model(str(data / "lid.176.ftz"))
    jobs = {
        "quality": (QUALITY, datatrove(), DATATROVE_DOCUMENTS),
        "fasttext": (
            LANGUAGE[0].replace("lid.", f"{data}/lid."),
            lambda text: model.predict(text.replace("\n", " ")),
            FASTTEXT_DOCUMENTS,
        ),
    }
    for corpus in ("prose", "mails"):
        file = data / f"{corpus}.parquet"
        texts = pq.read_table(file)["text"].to_pylist()
        for name, (stage, peer, documents) in jobs.items():
            result = ours(rocpipe, stage, [file] * COPIES)
            our_rate = result["stages"][0]["bytes_in"] / result["cpu_s"] / 1e6
            their_rate = rate(peer, texts[:: max(1, len(texts) // documents)])
            print(
                f"{name} | {corpus} | {our_rate:.1f} | peer {their_rate:.3f} | {our_rate / their_rate:.1f}x", flush=True
            )

    with tempfile.NamedTemporaryFile("w") as domains:
        domains.writelines(f"site-{number * 2654435761:x}.example.com\n" for number in range(BLOCKED_DOMAINS))
        domains.flush()
        stage = f'op = "blocklist"\ninput = "id"\nby = "domain"\nlist = "{domains.name}"'
        result = ours(rocpipe, stage, [data / "prose.parquet"])
        print(f"blocklist | {result['cpu_s']:.1f} CPU-seconds | {result['peak_bytes'] / 2**20:.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
