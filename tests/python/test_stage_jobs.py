"""What a `python` stage means for resuming and for `verify`."""

import importlib
import json
import linecache
import sys
from pathlib import Path
from types import ModuleType

import pytest
from support import TOKENIZE, command, pipeline, python_stage, save, write, written

import rocpipe

COPY = "def f(batch, n=0): return {'y': batch['id']}\ng = f\n"
RANDOM = """
    import random
    def f(batch):
        open("called", "w").close()
        return {"y": [random.random() for _ in range(len(batch))]}
"""


def test_the_source_the_args_and_the_version_are_in_the_fingerprint(corpus):
    stage = python_stage(COPY, args={"n": 1})
    rocpipe.run(pipeline(stage))
    Path("moved.py").write_text(COPY, encoding="utf-8-sig", newline="\r\n")
    for same in [{"function": "moved.py:f"}, {"batch_rows": 3, "concurrency": 2}]:
        assert rocpipe.run(pipeline({**stage, **same}))["files_skipped"] == 6
    write("edited.py", COPY + "# more")
    others = {
        "source": {"function": "edited.py:f"},
        "function": {"function": "stage.py:g"},
        "args.n": {"args": {"n": 1.0}},
        "version": {"version": 2},
    }
    for setting, other in others.items():
        with pytest.raises(rocpipe.PipelineError, match=f"(?s)different pipeline.*{setting}"):
            rocpipe.run(pipeline({**stage, **other}))


@pytest.mark.parametrize("function", ["scores:f", "code/stage.py:f"])
def test_each_call_gets_the_present_modules_beside_its_own_pipeline(corpus, function):
    search_path = list(sys.path)
    for folder, number in [("a", 1), ("b", 2), ("b", 333)]:
        write(f"{folder}/helper.py", f"NUMBER = {number}")
        code = "from helper import NUMBER\ndef f(batch): return {'y': [NUMBER] * len(batch)}"
        write(f"{folder}/scores/__init__.py", "from .inner import f")
        write(f"{folder}/scores/inner.py", code)
        write(f"{folder}/code/stage.py", code)
        job = {**pipeline(python_stage("", function=function, version=number)), "input": {"path": "../in"}}
        rocpipe.run(save(job, f"{folder}/pipeline.toml"), overwrite=True)
        assert set(written(f"{folder}/out/data")["y"].to_pylist()) == {number} and sys.path == search_path


def test_a_module_that_the_program_imported_must_be_the_one_on_disk(corpus, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("imported.py", COPY)
    module, job = importlib.import_module("imported"), pipeline(python_stage("", function="imported:f"))
    for edits in (1, 2):
        write("imported.py", COPY + "#" * edits)
        with pytest.raises(rocpipe.PipelineError, match="has changed since Python imported it"):
            rocpipe.run(job)
        importlib.reload(module)
        assert rocpipe.run(job, overwrite=True)["files_done"] == 6

    write("job/imported.py", COPY)
    with pytest.raises(rocpipe.PipelineError, match="which hides"):
        rocpipe.run(save({**job, "input": {"path": "../in"}}, "job/pipeline.toml"))


def test_a_notebook_s_function_is_taken_with_a_warning(corpus, monkeypatch):
    notebook = ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for cell in (COPY, COPY.replace("n=0", "n=1")):
        monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(True), "<cell>"))
        exec(compile(cell, "<cell>", "exec"), vars(notebook))
        with pytest.warns(rocpipe.PipelineWarning, match="only its own text"):
            assert rocpipe.run(pipeline(python_stage("", function=notebook.f)), overwrite=True)["files_done"] == 6


def test_a_class_that_cannot_start_overwrites_nothing(corpus):
    rocpipe.run(pipeline())
    stage = python_stage("class f:\n def __init__(self): raise SystemExit('no weights')\n def __call__(self, b): pass")
    for attempt in [rocpipe.check, rocpipe.run]:
        with pytest.raises(rocpipe.RunError, match="(?s)cannot start.*no weights.*in __init__"):
            attempt(pipeline(stage), overwrite=True)
    assert written() == corpus


@pytest.mark.parametrize(
    "later, output, affects_all",
    [
        ([], {"shuffle": {"seed": 1}}, False),
        ([{"op": "dedup", "input": "text"}], {}, False),
        ([{"op": "filter", "where": "y > 0.5"}], {}, True),
        ([{"op": "filter", "where": "y > 0.5"}, {"op": "dedup", "input": "text"}], {}, True),
        ([], {"shuffle": {"seed": 1, "scope": "global"}}, True),
    ],
)
def test_verify_calls_no_function_and_says_what_it_could_not_recompute(corpus, later, output, affects_all):
    file = save(pipeline(python_stage(RANDOM, {"y": "float64"}), *later, TOKENIZE, **output))
    command("run", file)
    Path("called").unlink()
    done = command("verify", file, "--sample", "6", "--json")
    report = json.loads(done.stdout)
    assert report["not_recomputed"] == [{"stage": 1, "columns": ["y"], "affects_all": affects_all}]
    assert len(report["recomputed"]) == (0 if affects_all else 6)
    assert "`y` could not be recomputed" in done.stderr and not Path("called").exists()

    data = min(Path("out/data").glob("*.parquet"))
    data.write_bytes(data.read_bytes().replace(b"PAR1", b"PAR2", 1))
    assert "damaged" in command("verify", file, status=1).stderr
