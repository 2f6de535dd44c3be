"""Draws how many documents each stage kept, from the manifest of an output.

python draw_funnel.py out/_rocpipe/manifest.json > funnel.svg
"""

import json
import sys
from html import escape
from pathlib import Path
from typing import Any

WIDTH, TOP, LINE, BAR = 720, 52, 36, 26
BAR_START, BAR_WIDTH = 140, 440
KEPT, DROPPED, INK, PAPER = "#2b63a5", "#f2b672", "#1f2328", "#ffffff"


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'


def bar(y: int, name: str, kept: int, dropped: int, total: int) -> list[str]:
    middle, end = (BAR_START + BAR_WIDTH * rows / total for rows in (kept, kept + dropped))
    baseline = y + 18
    shapes = [label(BAR_START - 10, baseline, name, ' text-anchor="end"'), box(BAR_START, y, middle - BAR_START, KEPT)]
    shapes.append(label(BAR_START + 8, baseline, f"{kept:,} ({kept / total:.0%})", f' fill="{PAPER}"'))
    if dropped:
        shapes += [box(middle, y, end - middle, DROPPED), label(end + 8, baseline, f"{dropped:,} dropped")]
    return shapes


def draw(manifest: dict[str, Any]) -> str:
    total = manifest["rows_in"]
    steps = [("read", total, 0)] + [
        (stage["name"], stage["rows_in"] - stage["rows_dropped"], stage["rows_dropped"])
        for stage in manifest["stages"]
        if stage["rows_dropped"]
    ]
    bottom = TOP + LINE * len(steps)
    height = bottom + 38
    result = f"Written: {manifest['tokens']:,} tokens in {manifest['rows_out']:,} rows"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}"'
        f' font-family="sans-serif" font-size="15" fill="{INK}">',
        # A background of its own keeps the picture legible on a dark page.
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="{PAPER}"/>',
        label(BAR_START, 32, "Documents left after each stage", ' font-weight="bold"'),
    ]
    for index, (name, kept, dropped) in enumerate(steps):
        shapes += bar(TOP + LINE * index, name, kept, dropped, total)
    return "\n".join([*shapes, label(BAR_START, bottom + 16, result), "</svg>"])


if __name__ == "__main__":
    print(draw(json.loads(Path(sys.argv[1]).read_text())))
