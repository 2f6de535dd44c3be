import pytest
from support import write_corpus


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in a folder of its own, outside the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpus():
    return write_corpus()
