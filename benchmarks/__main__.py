"""Prints the tables of docs/performance.md. All inputs are generated, unless a suite needs FAIRLOOP_TEST_DATA."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import fairloop
from benchmarks import (
    advice,
    clicks,
    commands,
    features,
    goals,
    kernels,
    logs,
    promise,
    quality,
    reading,
    rerankers,
    sampling,
    scale,
    traffic,
    worlds,
)
from benchmarks.measure import SEED

# These would slow down one side's matrix products more than the other's.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
SUITES = {
    "release": commands.beside_the_release,
    "release-log": commands.log_beside_the_release,
    "peers": commands.beside_the_peers,
    "kernels": lambda folder: kernels.large(),
    "fits": lambda folder: kernels.fits(),
    "round": lambda folder: kernels.whole_round(),
    "rerankers": lambda folder: rerankers.run(),
    "service": lambda folder: traffic.run(),
    "log": logs.large,
    "clicks": clicks.forecasts,
    "learning": clicks.learning,
    "arms": lambda folder: clicks.online_tests(),
    "verdicts": lambda folder: worlds.verdicts(),
    "segments": logs.default_segments,
    "features": features.run,
    "page": features.page,
    "defaults": scale.defaults,
    "uneven": reading.uneven,
    "formats": reading.formats,
    "sorting": reading.sorting,
    "lists": scale.lists,
    "events": scale.events,
    "dumps": scale.dumps,
    "growth": scale.growth,
    "shapes": scale.shapes,
    "studies": scale.studies,
}
if os.environ.get("FAIRLOOP_TEST_DATA"):
    _REAL = Path(os.environ["FAIRLOOP_TEST_DATA"])
    SUITES["quality"] = lambda folder: quality.report(_REAL)
    SUITES["real-clicks"] = lambda folder: clicks.real_logs(_REAL)
    SUITES["spread"] = lambda folder: promise.spread(_REAL)
    SUITES["goals"] = lambda folder: goals.run(_REAL)
    SUITES["advice"] = lambda folder: advice.run(_REAL)
    SUITES["sampling"] = lambda folder: sampling.run(_REAL)
    SUITES["worlds"] = lambda folder: worlds.lasting(_REAL)
    SUITES["replay"] = lambda folder: worlds.replay(_REAL)
    SUITES["sample"] = lambda folder: worlds.sample(_REAL)
    SUITES["drift"] = lambda folder: promise.drift(_REAL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--no-avx512", action="store_true", help="hold both sides to AVX2, as on most laptops")
    parser.add_argument("--ready", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - SUITES.keys():
        parser.error(f"there is no suite {unknown.pop()}; those on real data need FAIRLOOP_TEST_DATA")
    if not arguments.ready:  # the libraries read these variables once, as they load
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
        environment |= _AVX2 if arguments.no_avx512 else {}
        sys.exit(
            subprocess.run([sys.executable, "-m", "benchmarks", "--ready", *sys.argv[1:]], env=environment).returncode
        )
    print(f"Generated data, seed {SEED}, {os.cpu_count()} cores.")
    compileall.compile_dir(Path(fairloop.__file__).parent, quiet=1)  # as installing does
    fairloop.demo(rounds=1, seeds=1, model=("als", "pop", "random"))  # compiles the kernels
    for name in arguments.suites or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            SUITES[name](Path(folder))


main()
