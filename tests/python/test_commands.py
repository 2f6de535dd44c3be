"""`run`, `check` and `preview` give what the command line does."""

import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import REPOSITORY, TOKENIZE, command, pipeline, save, script, written

import rocpipe


def without_times(value):
    if isinstance(value, dict):
        return {key: without_times(it) for key, it in value.items() if not re.search("seconds|^time$|^memory$", key)}
    return [without_times(item) for item in value] if isinstance(value, list) else value


def test_the_quickstart_gives_the_command_s_report_and_rows():
    quickstart = REPOSITORY / "pipelines/quickstart.toml"
    printed = json.loads(command("run", quickstart, "--output", "theirs", "--json").stdout)
    report = rocpipe.run(quickstart, output=Path("out"))
    assert report["rows_out"] == 400 and report.keys() == printed.keys()
    assert without_times(report) == without_times(printed)
    assert written() == written("theirs/data")
    assert command("--version").stdout.split() == ["rocpipe", rocpipe.__version__]


def test_a_dict_is_the_same_pipeline_as_its_file(corpus):
    odd = 'it\'s "odd" \\ \x7f \n é 🙂'
    stage = {"op": "compute", "expression": "'" + odd.replace("'", "''") + "'", "output": "a b"}
    job = pipeline({**TOKENIZE, "tokenizer": Path(TOKENIZE["tokenizer"])}, stage, columns=("id", "a b"))
    assert rocpipe.run(job)["files_done"] == 6
    assert set(written()["a b"].to_pylist()) == {odd}

    job = pipeline(TOKENIZE, path="plain")
    rocpipe.run(job)
    assert json.loads(command("run", save(job), "--json").stdout)["files_skipped"] == 6


def test_check_and_preview_give_the_fields_of_json_and_write_no_output(corpus):
    file = save(pipeline({"op": "filter", "where": "id % 2 = 0"}, TOKENIZE))
    assert without_times(rocpipe.check(file)) == without_times(json.loads(command("check", file, "--json").stdout))
    preview = rocpipe.preview(file, rows=300, examples=1, html="page.html")
    printed = json.loads(command("preview", file, "--rows", "300", "--examples", "1", "--json").stdout)
    assert preview == printed and preview["rows_in"] == 300
    assert "<html" in Path("page.html").read_text() and not Path("out").exists()
    assert rocpipe.preview({"input": {"path": "in"}})["rows_out"] == len(corpus)


def test_keywords_are_the_flags(corpus):
    job = pipeline({"op": "dedup", "input": "text", "method": "exact"})
    first = rocpipe.run(job, shard=(0, 2), pass_="sign", threads=1, memory="256MiB", device="cpu")
    assert (first["shard"], first["waiting_for"]) == ({"index": 0, "count": 2}, "sign")
    assert rocpipe.run(job, memory=2**28)["complete"]
    with pytest.raises(rocpipe.PipelineError, match="different pipeline"):
        rocpipe.run(pipeline())
    assert rocpipe.run(pipeline(), overwrite=True)["rows_out"] == len(corpus)
    Path("in/part-05.parquet").unlink()
    assert rocpipe.run(pipeline(), prune=True)["files_pruned"] == 1
    assert rocpipe.run({}, input=["in/part-01.parquet", Path("in/part-02.parquet")], output="two")["rows_in"] == 400


@pytest.mark.parametrize(
    "keyword",
    [
        {"device": "gpu"},
        {"threads": 0},
        {"threads": 1.5},
        {"memory": "lots"},
        {"shard": (2, 2)},
        {"overwrite": "false"},
        {"force": True},
        {"input": []},
        {"output": 3},
    ],
)
def test_a_wrong_keyword_is_named(corpus, keyword):
    with pytest.raises(rocpipe.PipelineError, match=f"^{next(iter(keyword))}="):
        rocpipe.run(pipeline(), **keyword)


def test_all_of_a_dict_s_mistakes_name_their_keys(corpus):
    stages = {**TOKENIZE, "input": "txt", "eso": 1}, {"op": "filter", "where": "id > 1 AND nothing"}, {"op": "quality"}
    with pytest.raises(rocpipe.PipelineError) as raised:
        rocpipe.run(pipeline(*stages, columns=["id", "ID"], shuffle={"seed": "x"}))
    assert re.findall("--> pipeline(.*?): ", str(raised.value)) == [
        '["stage"][0]["input"]',
        '["stage"][0]["eso"]',
        '["stage"][1]["where"]',
        '["stage"][2]',
        '["stage"][2]',
        '["output"]["columns"][1]',
        '["output"]["shuffle"]["seed"]',
    ]
    assert "did you mean `text`?" in str(raised.value) and not Path("out").exists()
    with pytest.raises(rocpipe.PipelineError, match="no `path`\n --> pipeline: "):
        rocpipe.run({"input": {"path": "in"}})


@pytest.mark.parametrize("value", [None, {1, 2}, b"x", 2**70, "\ud800", {3: 4}, lambda: 0])
def test_a_value_that_toml_lacks_names_its_key(value):
    with pytest.raises(rocpipe.PipelineError, match=re.escape('--> pipeline["stage"][0]["eos"]: ')):
        rocpipe.check(pipeline({**TOKENIZE, "eos": value}))


def test_a_failed_run_has_its_report_and_can_cross_processes(corpus):
    Path("in/part-03.parquet").write_bytes(b"PAR1 no more")
    job = {**pipeline(), "input": {"path": "in", "on_error": "skip"}}
    with pytest.raises(rocpipe.RunError, match="part-03") as raised, pytest.warns(rocpipe.PipelineWarning) as warned:
        rocpipe.run(job)
    assert pickle.loads(pickle.dumps(raised.value)).report["files_done"] == 5
    assert "incomplete" in str(warned[0].message) and warned[0].filename == __file__


def test_runs_in_one_process_do_not_disturb_each_other(corpus):
    jobs = [pipeline(TOKENIZE, path=f"out-{number}") for number in range(4)]
    rocpipe.run(jobs[0])
    with ThreadPoolExecutor(3) as pool:
        assert [report["rows_out"] for report in pool.map(rocpipe.run, jobs[1:])] == [len(corpus)] * 3
    assert all(written(f"out-{number}/data") == written("out-0/data") for number in range(1, 4))


def test_it_prints_only_the_progress_that_is_asked_for(corpus):
    code = f"import rocpipe, sys; assert 'pyarrow' not in sys.modules; rocpipe.run({pipeline()}, overwrite=True"
    quiet = script(code + ")")
    assert quiet.stdout + quiet.stderr == ""
    assert "Running on cpu: 6 parts" in script(code + ", output='other', progress=True)").stderr
