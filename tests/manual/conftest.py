import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
import workspace


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A filled workspace, and an environment in which nothing reaches a network or a GPU."""
    folder = tmp_path_factory.mktemp("template")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HF_HOME": str(tmp_path_factory.mktemp("hf")),
            "HF_HUB_OFFLINE": "1",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "CUDA_VISIBLE_DEVICES": "",
            "HIP_VISIBLE_DEVICES": "-1",
            "OMP_NUM_THREADS": "1",
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.chdir(folder)
        workspace.fill()
        yield folder


@pytest.fixture
def scratch(template, tmp_path, monkeypatch):
    """Each test works in a copy of its own."""
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "work"))
