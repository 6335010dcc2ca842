import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real():
    """The folder that holds the real data (`data/`) and the results of the papers' code (`reference/`)."""
    folder = os.environ.get("FAIRLOOP_TEST_DATA")
    if not folder:
        pytest.skip("FAIRLOOP_TEST_DATA is not set")
    return Path(folder).resolve()
