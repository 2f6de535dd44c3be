"""Signals, threads, forks and exits."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, TOKENIZE, command, pipeline, python_stage, save, script, wait_until, write, written

import rocpipe

STUCK = """
    import os, time
    def f(batch, how):
        if batch["id"][0].as_py() >= 3_000_000 and not os.path.exists("stuck"):
            open("stuck", "w").close()
            while True:
                time.sleep(600 if how == "asleep" else 0)
        return {"y": batch["id"]}
"""


@pytest.mark.parametrize("how", ["asleep", "busy"])
@pytest.mark.parametrize("caller", ["run", "stream", "command"])
def test_ctrl_c_stops_a_function_that_never_returns_and_the_run_resumes(corpus, caller, how):
    file = save(pipeline(python_stage(STUCK, args={"how": how})))
    write("script.py", f"import rocpipe; list(rocpipe.{caller}('{file}', threads=1))")
    arguments = [COMMAND, "run", file, "--threads", "1"] if caller == "command" else [sys.executable, "script.py"]
    # A shell has its background jobs ignore Ctrl-C.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=heed)
    try:
        wait_until(Path("stuck").exists)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    expected = (130, "a rerun does the rest") if caller == "command" else (-signal.SIGINT, "KeyboardInterrupt")
    assert process.returncode == expected[0] and stderr.strip().endswith(expected[1]), stderr
    assert list(Path("out").rglob("*.tmp")) == []
    assert rocpipe.run(file)["files_skipped"] == (0 if caller == "stream" else 3)
    assert written()["y"] == corpus["id"]


def test_a_stop_never_interrupts_an_import(corpus):
    code = "import time\nopen('began', 'w').close()\nfor _ in range(80): time.sleep(0.01)\nopen('ended', 'w').close()"
    write("slow.py", code)
    with rocpipe.stream(pipeline(python_stage("def f(batch): import slow"))):
        wait_until(Path("began").exists)
    wait_until(Path("ended").exists)


def test_under_the_command_a_stage_can_stop_its_own_forks(corpus):
    code = """
        import multiprocessing, time
        def f(batch):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
            child.start()
            while child.is_alive():
                child.terminate()
                child.join(0.05)
            return {"y": [child.exitcode] * len(batch)}
    """
    command("run", save(pipeline(python_stage(code))), "--input", "in/part-01.parquet")
    assert set(written()["y"].to_pylist()) == {-signal.SIGTERM}


def test_a_dropped_stream_leaves_no_thread(corpus, monkeypatch):
    monkeypatch.setenv("ROCPIPE_BATCH_BYTES", "8KiB")
    job = pipeline(TOKENIZE, python_stage("def f(batch): return {'y': batch['id']}", concurrency=3))
    script(f"""
        import os, time, pyarrow, rocpipe
        threads = lambda: len(os.listdir("/proc/self/task"))
        before = threads()
        for batch in rocpipe.stream({job}, threads=4):
            assert threads() >= before + 7
            break
        deadline = time.monotonic() + 30
        while threads() > before:
            assert time.monotonic() < deadline
    """)


def test_python_exits_cleanly_with_a_stream_half_read(corpus, monkeypatch):
    monkeypatch.setenv("ROCPIPE_BATCH_BYTES", "8KiB")
    job = pipeline(TOKENIZE, python_stage("def f(batch): return {'y': batch['id']}"))
    assert script(f"import rocpipe; stream = rocpipe.stream({job}); batch = next(stream)").stderr == ""


def test_a_fork_works_until_rocpipe_has_run_and_then_says_what_to_do(corpus):
    done = script(f"""
        import multiprocessing, rocpipe
        def count(_=None):
            return sum(map(len, rocpipe.stream({pipeline(TOKENIZE)})))
        def go_on():
            return next(inherited)
        def attempt(method, work):
            with multiprocessing.get_context(method).Pool(1) as pool:
                try:
                    print(pool.apply_async(work).get(60))
                except rocpipe.RunError as error:
                    print(error)
        if __name__ == "__main__":
            attempt("fork", count)
            inherited = rocpipe.stream({pipeline()})
            attempt("fork", count)
            attempt("fork", go_on)
            attempt("spawn", count)
            print(sum(map(len, inherited)))
    """)
    before, *refused, spawned, in_parent = done.stdout.splitlines()
    assert before == spawned == in_parent == str(len(corpus))
    assert len(refused) == 2 and all('multiprocessing_context="spawn"' in line for line in refused)
