"""Runs pytest as aarch64 under qemu, on a Debian 12 of another architecture: aarch64.py FOLDER PYTEST-ARGUMENTS.

FOLDER gets the emulator, an arm64 Python and the wheels, once. Nothing is installed on the system.
"""

import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
PYTHON = (PROJECT / ".python-version").read_text().strip()


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def unpack(into: Path, architecture: str, *packages: str) -> None:
    """Debian's packages and all they depend on, through an apt that believes nothing is installed."""
    state = into.with_suffix(".apt")
    for name in "lists", "archives":
        (state / name / "partial").mkdir(parents=True, exist_ok=True)
    settings = {
        "Dir::State": state,
        "Dir::Cache": state,
        "Dir::State::status": os.devnull,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
    }
    apt = "apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for package in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, into)


def set_up(folder: Path) -> None:
    native = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    unpack(folder / "emulator", native, "qemu-user-static")
    unpack(folder / "system", "arm64", "libgomp1", "libstdc++6")
    create = "micromamba", "create", "--yes", "--quiet", "--platform=linux-aarch64", "--channel=conda-forge"
    run(*create, f"--prefix={folder / 'python'}", f"python={PYTHON}")
    tags = "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37))
    options = [f"--target={folder / 'wheels'}", f"--python-version={PYTHON}", "--only-binary=:all:", "--no-compile"]
    options += [f"--platform={tag}_aarch64" for tag in tags]
    run(sys.executable, "-m", "pip", "install", "-q", *options, PROJECT, "pytest", "hypothesis", "implicit")


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    if not (folder / "wheels").exists():
        set_up(folder)
    system, emulator = folder / "system", folder / "emulator/usr/bin/qemu-aarch64-static"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")} | {
        "QEMU_LD_PREFIX": str(system),
        "QEMU_CPU": "neoverse-n1",
        "PYTHONHOME": str(folder / "python"),
        "PYTHONPATH": os.pathsep.join([str(PROJECT / "src"), str(folder / "wheels")]),
    }
    os.execve(emulator, [emulator, folder / f"python/bin/python{PYTHON}", "-m", "pytest", *sys.argv[2:]], variables)


if __name__ == "__main__":
    main()
