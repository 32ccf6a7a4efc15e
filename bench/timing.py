"""Times whole processes, and prints the tables."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tabulate import tabulate

from tests.real.rig import RIG

STOPWATCH = Path(__file__).with_name("stopwatch.py")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def timed(command, folder, env=None, codes=(0,)):
    """A run that ends with any other exit code did not do the job, and stops the benchmark."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", STOPWATCH, *map(str, command)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": ""} | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    code, seconds, cpu_seconds, kilobytes = map(float, done.stdout.split())
    assert code in codes, f"{command} exited with {code:g}:\n{done.stderr[-3000:]}"
    return Timing(seconds, cpu_seconds, kilobytes * 1024 / 1e6)


def adoptgate(project, *args, codes=(0,)):
    """The installed command, with the bytecode that pip compiled."""
    return timed([RIG / "product/bin/adoptgate", *args], project.root, project.env, codes)


def gate_run(project, *args, verdict=None):
    """`adoptgate run` with every report on. The reports are left in `reports(project)`."""
    command = ("run", "--base", "main", "--out", reports(project), *args)
    took = adoptgate(project, *command, codes=(0, 1))
    reached = json.loads((reports(project) / "report.json").read_text())["verdict"]
    due = [verdict] if verdict else ["adopt", "reject"]
    assert reached in due, f"The verdict was {reached}, where {' or '.join(due)} was due."
    return took


def reports(project):
    return project.root.with_name("reports")


def middle(timings):
    return Timing(*map(median, zip(*timings, strict=True)))


def in_turns(runs, times):
    """Each run's median, by name. They take turns, so that a change in the load hits them all."""
    turns = [[run() for run in runs.values()] for _ in range(times)]
    return dict(zip(runs, map(middle, zip(*turns, strict=True)), strict=True))


def scratch():
    """A new folder. The runner removes them all when the section ends."""
    return Path(tempfile.mkdtemp())


def against(target, is_met):
    return [target, "met" if is_met else "**missed**"]


def show(title, columns, rows):
    table = tabulate(rows, [*columns, "Target", ""], "github", disable_numparse=True)
    print(f"## {title}\n\n{table}\n")
