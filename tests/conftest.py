import os
import shlex
import shutil
import tarfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

import fairloop
from fairloop.cli.main import run
from tests.helpers import CASES, STORED

settings.register_profile(
    "quick",
    phases=[Phase.explicit, Phase.generate],  # shrinking a failed audit takes minutes
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real():
    """The folder that holds the real data (`data/`) and the results of the papers' code (`reference/`)."""
    folder = os.environ.get("FAIRLOOP_TEST_DATA")
    if not folder:
        pytest.skip("FAIRLOOP_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRLOOP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def released(here):
    """Works among what 0.1.0 wrote: the run folders audit/ and loop/, policies/, and their inputs."""
    with tarfile.open(STORED / "release-0.1.0.tar.xz") as archive:
        archive.extractall(here, filter="data")


@pytest.fixture
def second_release(here):
    """The same for 0.2.0, with a label sample that it drew, filled in."""
    with tarfile.open(STORED / "release-0.2.0.tar.xz") as archive:
        archive.extractall(here, filter="data")


@pytest.fixture
def case(here):
    """Puts the inputs of one folder of tests/cases here."""
    return lambda name: shutil.copytree(CASES / name, here, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def small():
    """Keywords for a quick run on generated data."""
    data = fairloop.generate(300, 200, 6000)
    return {
        "plays": data.plays_table().to_pandas(),
        "labels": data.labels_table().to_pandas(),
        "factors": 8,
        "epochs": 3,
        "regularization": 5,
    }


@pytest.fixture(scope="session")
def service():
    """A generated service with two surfaces, whose scores differ fifty-fold."""
    return fairloop.generate_service(1000, 800, depth=40)


@pytest.fixture
def files(here, small):
    small["plays"].to_csv("plays.csv", index=False)
    small["labels"].to_csv("labels.csv", index=False)
    return "plays.csv --labels labels.csv --factors 8 --epochs 3"


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process, and checks its exit status."""
    monkeypatch.setattr("fairloop.report.drawing.converter.helper", nullcontext)  # this process's converter has started

    def call(line, fails=False):
        capsys.readouterr()
        status = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return call
