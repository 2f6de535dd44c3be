"""Runs every fenced block of the manual, by its language. `special_cases.py` has the exceptions."""

import os
import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest
import special_cases as special
from pages import BLOCKS, REPOSITORY, assert_shows

import rocpipe


def swapped(text):
    for remote, local in special.SWAPS.items():
        text = text.replace(remote, local)
    return text


def shell(command):
    arguments = ["bash", "-e", "-o", "pipefail", "-c", swapped(command)]
    return subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)


def succeed(command):
    done = shell(command)
    assert done.returncode == 0, f"{command}\n{done.stdout}"


def parse_only(command):
    """With `--help` at the end, the command line checks the flags and their values, and does nothing."""
    for script in re.findall(r"(?:bench|deploy|tests|\.ci)/[\w/-]+\.(?:py|sh|sbatch|yaml|txt)", command):
        assert (REPOSITORY / script).exists(), script
    command = re.sub(r"deploy/(rocpipe\.sbatch|submit-slurm\.sh \d+)", "rocpipe run", command)
    for call in re.findall(r"(?<![\w/])rocpipe [^|)'#>]+", command):
        succeed(f"{call} --help")


def run_commands(block):
    for command, shown in block.commands():
        if any(re.search(pattern, command) for pattern in special.NOT_RUN):
            parse_only(command)
            continue
        done = shell(command)
        if ":kill" in command:
            assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL), done.stdout
        else:
            is_shown_to_fail = any(re.match(r'error:|damaged:|\{"error"', line) for line in shown)
            assert (done.returncode != 0) == is_shown_to_fail, f"{command}\n{done.stdout}"
        assert_shows(shown, done.stdout)
        if "> pipeline.toml" in command:
            Path("pipeline.toml").write_text(swapped(Path("pipeline.toml").read_text()))


def completed(block):
    """The block's tables, with an input, an output and the stages that they rely on."""
    pipeline = tomllib.loads(swapped(block.text))
    stages = pipeline.get("stage", [])
    made = {stage.get("output", "") + suffix for stage in stages for suffix in ["", "_score"]}
    names = block.text + (" input_ids" if {"pack", "format"} & set(pipeline.get("output", {})) else "")
    first = [stage for name, needs in special.MADE_BY.items() if name in names and name not in made for stage in needs]
    inputs = pipeline.get("input") or block.look_up(special.INPUTS) or {}
    return pipeline | {
        "input": inputs if isinstance(inputs, list) else {"path": "corpus/"} | inputs,
        "stage": first + stages,
        "output": {"path": "out/"} | pipeline.get("output", {}),
    }


def run_pipeline(block):
    shutil.rmtree("out")
    assert rocpipe.run(completed(block))["rows_out"] > 0


def run_conversations(block):
    """They are the input of their page's first pipeline."""
    Path("conversations/a.jsonl").write_text(block.text)
    run_pipeline(next(other for other in BLOCKS if other.page == block.page))


def run_python(block):
    exec(block.look_up(special.GIVEN) or "", names := {})
    exec(compile(swapped(block.text), str(block), "exec"), names)


def run_python_session(block):
    """It goes on from the block before it, and ends in the exception that it shows."""
    before, lines = BLOCKS[BLOCKS.index(block) - 1], block.text.splitlines()
    code = [line.removeprefix(">>> ") for line in lines if line.startswith(">>> ")]
    exec(swapped(before.text), names := {"rocpipe": rocpipe})
    with pytest.raises(rocpipe.Error) as raised:
        exec("\n".join(code), names)
    assert_shows(lines[len(code) :], f"rocpipe.{raised.typename}: {raised.value}")


def run_sql(block):
    script = "import duckdb, sys; assert duckdb.sql(sys.argv[1]).fetchall()"
    subprocess.run([os.environ["ROCPIPE_TEST_PYTHON"], "-c", script, block.text], check=True)


def compile_kernel(block):
    """Only a build can add a file of kernels, so this one joins a small file that exists."""
    shutil.copytree(REPOSITORY / "hip", "hip")
    Path("hip/probe.hip").write_text(Path("hip/probe.hip").read_text() + block.text)
    variables = 'ROCPIPE_KERNEL_DIR=hip ROCM_PATH="$ROCPIPE_TEST_ROCM" XDG_CACHE_HOME="$PWD"'
    succeed(f"{variables} rocpipe kernels --target gfx942 --file probe")


def edit_pipeline(block):
    text = Path("pipeline.toml").read_text()
    for hunk in block.text.split("\n\n"):
        old, new = ("\n".join(line[1:] for line in hunk.splitlines() if line[0] != other) for other in "+-")
        assert text.count(old) == 1, f"{old}\nis not once in\n{text}"
        text = text.replace(old, new)
    Path("pipeline.toml").write_text(text)


RUNNERS = {
    "sh": run_commands,
    "console": run_commands,
    "toml": run_pipeline,
    "json": run_conversations,
    "python": run_python,
    "pycon": run_python_session,
    "sql": run_sql,
    "cpp": compile_kernel,
    "diff": edit_pipeline,
}


def check(block):
    if reason := block.look_up(special.EXEMPT):
        pytest.skip(reason)
    elif test := block.look_up(special.RUN_ELSEWHERE):
        assert f"docs/{block.page}" in (REPOSITORY / test).read_text()
    elif source := block.look_up(special.COPIED_FROM):
        assert all(line in (REPOSITORY / source).read_text() for line in block.text.splitlines())
    else:
        assert block.language in RUNNERS, f"nothing checks {block}: give it a language, or list it in special_cases.py"
        if setup := block.look_up(special.SETUP):
            succeed(setup)
        RUNNERS[block.language](block)


def walk_through(page):
    shutil.rmtree("out")
    Path("pipeline.toml").unlink()
    for block in BLOCKS:
        if block.page == page:
            check(block)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.page not in special.WALKTHROUGHS], ids=str)
def test_example(block, scratch):
    check(block)


def test_the_readme(scratch):
    walk_through("README.md")
    assert list(Path("pipelines/out/pretraining/data/train").iterdir()) and list(Path("out/data/train").iterdir())


def test_the_tutorial_and_its_picture(scratch):
    walk_through("tutorial.md")
    drawn = Path("funnel.svg").resolve()
    assert drawn.read_text() == (REPOSITORY / "docs/funnel.svg").read_text(), f"copy {drawn} to docs/"


def test_each_special_case_names_one_block():
    tables = [special.RUN_ELSEWHERE, special.COPIED_FROM, special.EXEMPT, special.SETUP, special.GIVEN, special.INPUTS]
    assert [key for table in tables for key in table if sum(block.is_named_by(key) for block in BLOCKS) != 1] == []
