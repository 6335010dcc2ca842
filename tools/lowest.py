"""Prints each dependency of pyproject.toml pinned to its lower bound, as constraints for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
print("\n".join(dependency.replace(">=", "==") for dependency in project["dependencies"]))
