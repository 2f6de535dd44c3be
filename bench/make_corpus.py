#!/usr/bin/env python3
"""Build a multilingual benchmark corpus of real text from Debian 12 packages.

    make_corpus.py WORKDIR          (needs apt-get, dpkg, pyarrow; run `apt-get update` first)

Packages are downloaded and unpacked, never installed. A document is one file, one man page,
or a run of dictionary entries / fortunes. Exact duplicate documents are dropped. In the
translated manuals, paragraphs already seen (untranslated text, navigation) are dropped too.
Documents are shuffled with a fixed seed, so any prefix is a fair sample.

Writes WORKDIR/corpus/part-N.parquet (id, text, source; snappy; 1000 rows a group) and
WORKDIR/corpus/MANIFEST.json (package versions, sizes, a digest of the text). The same package
versions give the same text. The text keeps its packages' licences: rebuild it, don't ship it.
"""

import collections
import gzip
import hashlib
import html
import json
import random
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PARTS = 4
ROW_GROUP = 1000
MIN_BYTES, MAX_BYTES = 200, 256 * 1024  # larger files are mostly generated tables

DROP = re.compile(r"<(script|style|head|header|footer|aside|nav)\b.*?</\1>|<!--.*?-->", re.S | re.I)
BLOCK = re.compile(r"</?(?:p|div|h[1-6]|li|tr|dt|dd|pre|br|table)\b[^>]*>", re.I)
TAG = re.compile(r"<[^>]*>")
ROFF_COMMENT = re.compile(r"^[.']\\\".*\n?", re.M)
ROFF_BREAK = re.compile(r"^\.(?:SH|SS|PP|TP|IP|LP|P|sp)\b[ \t]*", re.M)
ROFF_MACRO = re.compile(r"^\.[A-Za-z]+[ \t]*", re.M)
ROFF_ESCAPE = re.compile(r"\\f(?:\[[^]]*\]|\(..|.)|\\\(..|\\[&,/:%|^]")


def read(path: Path) -> str:
    data = path.read_bytes()
    if path.suffix in (".gz", ".dz"):
        data = gzip.decompress(data)
    return data.decode("utf-8", "ignore")


def grouped(pieces: Iterable[str], rng: random.Random) -> Iterator[str]:
    """Join short pieces into documents with web-like (log-normal, median ~2.4k chars) sizes."""
    doc, size, want = [], 0, rng.lognormvariate(7.8, 0.9)
    for piece in pieces:
        doc.append(piece)
        size += len(piece)
        if size >= want:
            yield "\n\n".join(doc)
            doc, size, want = [], 0, rng.lognormvariate(7.8, 0.9)
    if doc:
        yield "\n\n".join(doc)


def unseen(paragraphs: Iterable[str], seen: set[str]) -> Iterator[str]:
    for paragraph in paragraphs:
        if paragraph and paragraph not in seen:
            seen.add(paragraph)
            yield paragraph


def plain(text: str, seen: set[str], rng: random.Random) -> Iterable[str]:
    return [text]


def webpage(text: str, seen: set[str], rng: random.Random) -> Iterable[str]:
    blocks = BLOCK.split(DROP.sub("", text))
    return ["\n".join(unseen((" ".join(html.unescape(TAG.sub("", b)).split()) for b in blocks), seen))]


def manpage(text: str, seen: set[str], rng: random.Random) -> Iterable[str]:
    text = ROFF_MACRO.sub("", ROFF_BREAK.sub("\n", ROFF_COMMENT.sub("", text)))
    text = ROFF_ESCAPE.sub("", text).replace("\\-", "-").replace("\\ ", " ")
    return ["\n\n".join(unseen((p.strip() for p in text.split("\n\n")), seen))]


def dictionary(text: str, seen: set[str], rng: random.Random) -> Iterable[str]:
    return grouped((e.rstrip() for e in re.split(r"\n\n(?=\S)", text)), rng)


def fortunes(text: str, seen: set[str], rng: random.Random) -> Iterable[str]:
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return grouped(unseen((f.strip() for f in text.split("\n%\n")), seen), rng)


# (source label, package, glob inside the package, reader)
SOURCES = [
    ("en/gcide", "dict-gcide", "**/*.dict.dz", dictionary),
    ("en/foldoc", "dict-foldoc", "**/*.dict.dz", dictionary),
    ("en/linux", "linux-doc-6.1", "**/Documentation/**/*.rst.gz", plain),
    ("en/python", "python3.11-doc", "**/_sources/**/*.txt", plain),
    ("en/perl", "perl-doc", "**/*.pod", plain),
    ("en/postgres", "postgresql-doc-15", "**/*.html", webpage),
    ("en/fortunes", "fortunes", "usr/share/games/fortunes/**/*", fortunes),
    ("code/go", "golang-1.19-src", "**/*.go", plain),
    ("code/python", "libpython3.11-stdlib", "**/*.py", plain),
    ("code/rust", "rust-src", "**/library/**/*.rs", plain),
    ("code/rust", "rust-src", "**/compiler/**/*.rs", plain),
    ("multi/handbook", "debian-handbook", "**/*.html", webpage),
]
SOURCES += [
    (f"multi/man-{lang}", f"manpages-{lang}", "usr/share/man/**/*.gz", manpage)
    for lang in "de es fr ja pl ru uk zh".split()
]
SOURCES += [
    (f"multi/fortunes-{lang}", f"fortunes-{lang}", "usr/share/games/fortunes/**/*", fortunes)
    for lang in "de es it ru zh".split()
]
SOURCES += [
    (f"multi/office-{lang}", f"libreoffice-help-{lang}", "**/*.html", webpage)
    for lang in "el hi ja ko ru vi zh-cn".split()
]


def unpack(work: Path) -> dict[str, str]:
    debs, versions = work / "debs", {}
    debs.mkdir(parents=True, exist_ok=True)
    packages = sorted({package for _, package, _, _ in SOURCES})
    missing = [p for p in packages if not any(debs.glob(f"{p}_*.deb"))]
    if missing:
        subprocess.run(["apt-get", "-qq", "download", *missing], cwd=debs, check=True)
    for package in packages:
        deb = max(debs.glob(f"{package}_*.deb"))
        versions[package] = deb.name
        if not (debs / package).exists():
            subprocess.run(["dpkg", "-x", deb, debs / package], check=True)
    return versions


def documents(work: Path) -> Iterator[tuple[str, str, str]]:
    rng = random.Random(0)
    paragraphs: set[str] = set()
    digests: set[str] = set()
    for source, package, pattern, reader in SOURCES:
        for path in sorted((work / "debs" / package).glob(pattern)):
            if path.is_symlink() or not path.is_file() or path.suffix == ".dat":
                continue
            label = "multi/linux" if source == "en/linux" and "translations" in path.parts else source
            for text in reader(read(path), paragraphs, rng):
                data = text.encode()
                digest = hashlib.sha256(data).hexdigest()[:16]
                if MIN_BYTES <= len(data) <= MAX_BYTES and digest not in digests:
                    digests.add(digest)
                    yield digest, text, label


def main(folder: str) -> None:
    work = Path(folder).resolve()
    versions = unpack(work)
    docs = list(documents(work))
    random.Random(1).shuffle(docs)
    out = work / "corpus"
    out.mkdir(exist_ok=True)
    step = -(-len(docs) // PARTS)
    for part in range(PARTS):
        ids, texts, sources = zip(*docs[part * step : (part + 1) * step], strict=True)
        table = pa.table({"id": ids, "text": texts, "source": sources})
        pq.write_table(
            table,
            out / f"part-{part}.parquet",
            compression="snappy",
            row_group_size=ROW_GROUP,
            use_dictionary=["source"],
        )
    sizes: collections.Counter[str] = collections.Counter()
    for _, text, source in docs:
        sizes[source] += len(text.encode())
    manifest = {
        "documents": len(docs),
        "text_bytes": sum(sizes.values()),
        "sha256_of_ids": hashlib.sha256("".join(d[0] for d in docs).encode()).hexdigest(),
        "bytes_by_source": dict(sorted(sizes.items())),
        "packages": versions,
    }
    (out / "MANIFEST.json").write_text(json.dumps(manifest, indent=1) + "\n")
    print(json.dumps({k: v for k, v in manifest.items() if k != "packages"}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
