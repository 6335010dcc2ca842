"""Timing a call or a command, and printing what was found."""

import compileall
import json
import os
import secrets
import shlex
import subprocess
import sys
import time

import fairloop

FIRST = (220_000, 12_900, 3_500_000)
SECOND = (112_000, 33_000, 15_000_000)
HETREC = (1_892, 17_632, 92_834)
RELEASED = "e3b6409"  # 0.2.0
SEED = secrets.randbelow(10**6)  # fresh in every run, so that nothing is tuned to one input

# A child's peak memory counts its parent's at the fork, so a small process stands between.
_WATCH = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak / 1e9]))
"""


def generated(size, unlabelled=0.2):
    return fairloop.generate(*size, unlabelled=unlabelled, seed=SEED)


def timed(function, *arguments, repeats=1, **options):
    """The least time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*arguments, python=sys.executable, **variables):
    """The seconds and the peak gigabytes of a Python process."""
    done = subprocess.run(
        [sys.executable, "-c", _WATCH, python, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | variables,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def command(*arguments, **variables):
    return process("-m", "fairloop", *arguments, **variables)


def released(folder):
    """A `command` that runs the last release, taken from git. Its first run compiles its kernels."""
    subprocess.run(f"git archive {RELEASED} src | tar -x -C {shlex.quote(str(folder))}", shell=True, check=True)

    def its_command(*arguments, **variables):
        return process("-m", "fairloop", *arguments, PYTHONPATH=str(folder / "src"), **variables)

    compileall.compile_dir(folder / "src", quiet=1)
    return its_command


def show(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def table(title, *header):
    print(f"\n{title}\n")
    show(*header)
    show(*["---"] * len(header))


def name(size):
    return f"{size[0]:,} x {size[1]:,}"
