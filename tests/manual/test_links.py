"""Every relative link and anchor of the repository's Markdown resolves."""

import re

import pytest
from pages import FENCED, PAGES, REPOSITORY

OTHER_PAGES = [
    page for folder in ["bench", "deploy", "sample-data", "tests"] for page in (REPOSITORY / folder).rglob("*.md")
]


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        found.append(anchor)
        yield anchor if found.count(anchor) == 1 else f"{anchor}-{found.count(anchor) - 1}"


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    linked = {REPOSITORY / link.partition("#")[0] for link in links(readme)}
    assert [page.name for page in manual if page not in linked] == []
