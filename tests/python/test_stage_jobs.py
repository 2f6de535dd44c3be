"""What a `python` stage means for resuming and for `verify`."""

import importlib
import json
import shutil
import sys
from pathlib import Path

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
    shutil.copy("stage.py", "moved.py")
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


def test_a_module_is_found_beside_the_pipeline_and_an_edit_to_it_is_noticed(corpus):
    write("job/scores/copying.py", COPY)
    write("job/scores/__init__.py", "from .copying import f")
    job = {**pipeline(python_stage("", function="scores:f")), "input": {"path": "../in"}}
    file, search_path = save(job, "job/pipeline.toml"), list(sys.path)
    rocpipe.run(file)
    assert written("job/out/data")["y"] == corpus["id"] and sys.path == search_path

    write("job/scores/copying.py", COPY + "# more")
    with pytest.raises(rocpipe.PipelineError, match="has changed since Python imported it"):
        rocpipe.run(file)
    importlib.reload(sys.modules["scores.copying"])
    with pytest.raises(rocpipe.PipelineError, match="different pipeline"):
        rocpipe.run(file)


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
