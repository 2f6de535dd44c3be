#!/usr/bin/env python3
"""Time a whole process that prints one JSON object.

    measure.py COMMAND...      prints that object with `wall_s`, `cpu_s` and `peak_bytes` added

A child's peak memory starts from its parent's, so `measure` runs commands through this small process.
"""

import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def measure(*command: str | Path) -> Result:
    done = subprocess.run([sys.executable, "-S", __file__, *command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def profile(*command: str | Path) -> Result:
    """Runs rocpipe with `--json`, and adds `kernels`: by name, each one's launches, and total and median seconds."""
    environment = os.environ | {"ROCPIPE_PROFILE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    rows = re.findall(r"^  (\w+/\w+) +(\d+) +([\d.]+) +([\d.]+)$", done.stderr, re.MULTILINE)
    kernels = {name: (int(launches), float(ms) / 1e3, float(us) / 1e6) for name, launches, ms, us in rows}
    return {**json.loads(done.stdout), "kernels": kernels}


def median(results: list[Result]) -> Result:
    """The run with the median time, with every run's time as `all_s`."""
    ordered = sorted(results, key=lambda result: result["wall_s"])
    return {**ordered[len(ordered) // 2], "all_s": [round(result["wall_s"], 3) for result in results]}


def main(command: list[str]) -> None:
    start = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    wall = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = {"wall_s": wall, "cpu_s": usage.ru_utime + usage.ru_stime, "peak_bytes": usage.ru_maxrss * 1024}
    print(json.dumps({**json.loads(printed), **figures}))


if __name__ == "__main__":
    main(sys.argv[1:])
