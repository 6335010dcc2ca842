import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these settings are for x86")

TOP = (
    "import numpy as np; from fairloop.models import scorers; r = np.random.default_rng(0);"
    "u, v = (r.integers(-300, 300, (n, 50)) for n in (99, 3000));"
    "top = scorers.Factors(u.astype('f4'), v.astype('f4')).top(20);"
    "print((top == np.argsort(-u @ v.T, kind='stable')[:, :20]).all())"
)


def python(code, **variables):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)


@pytest.mark.parametrize("setting", [{"NUMBA_ENABLE_AVX": "0"}, {"NUMBA_CPU_NAME": "nocona"}])
@pytest.mark.slow
def test_lists_are_right_where_numba_is_held_below_the_processor(setting):
    assert python(TOP, **setting) == "True\n"


def test_each_processor_keeps_its_kernels_in_a_folder_of_its_own(tmp_path):
    code = (
        "import numba, numpy as np; from scipy.sparse import eye; from fairloop.models.baselines import Random;"
        "Random(0).fit(eye(2)).scores(np.arange(2), np.arange(2)); print(numba.config.CACHE_DIR)"
    )
    for name in "nocona", "generic":
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME=name) == f"{tmp_path}\n"
    assert [len(list(folder.rglob("*.nbc"))) for folder in tmp_path.iterdir()] == [1, 1]
