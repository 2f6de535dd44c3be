"""Reads the manual's Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def is_named_by(self, key):
        """A key is a page's name and some text of the block."""
        return key[0] == self.page and key[1] in self.text

    def look_up(self, table):
        return next((value for key, value in table.items() if self.is_named_by(key)), None)

    def commands(self):
        """Each command of a `sh` or `console` block, with the lines that it is shown to print."""
        text = self.text.replace("\\\n", "")
        if self.language == "sh":
            return [(line, []) for line in text.splitlines() if line]
        before, *parts = re.split(r"^\$ ", text, flags=re.M)
        assert not before, f"{self} must start with `$ ` and a command"
        return [(part.splitlines()[0], part.splitlines()[1:]) for part in parts]


def blocks_of(page):
    text = page.read_text()
    assert not re.search(r"^[ >]*(```|~~~)", FENCED.sub("", text), re.M), f"{page} has a block that cannot be read"
    return [
        Block(page.name, text.count("\n", 0, found.start()) + 1, found["language"], found["text"])
        for found in FENCED.finditer(text)
    ]


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def assert_shows(shown, printed):
    """`printed` has the shown lines in a row, apart from times and spacing. `…` is any text, or alone any lines."""

    def plain(line):
        return re.sub(r"\b\d+\.\d+ s\b", "TIME", " ".join(line.split()))

    lines = "".join(plain(line) + "\n" for line in printed.splitlines())
    pattern = "^"
    for line in map(plain, shown):
        pattern += r"(?:.*\n)*?" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        assert re.search(pattern, lines, re.M), f"the manual shows\n{line}\nwhich is not at that place in\n{printed}"
