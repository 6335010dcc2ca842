import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import fairloop
from fairloop.core.config import settings
from tests.helpers import LABELS, frame
from tools import signatures


@pytest.mark.parametrize("file", signatures.FUNCTIONS)
def test_the_keywords_are_those_of_the_settings(file):
    assert (signatures.PACKAGE / file).read_text() == signatures.written(file), "Run `make signatures`."


@pytest.mark.parametrize(
    ("function", "kind"),
    [("audit", settings.AuditSettings), ("simulate", settings.SimulateSettings), ("rerank", settings.RerankSettings)],
)
def test_every_option_is_a_documented_keyword(function, kind):
    function = getattr(fairloop, function)
    first, *keywords = inspect.signature(function).parameters
    assert set(keywords) == {*kind.model_fields, "output", "progress"}
    assert all(f"  {name}: " in function.__doc__ for name in (first, *keywords))


def test_mypy_catches_a_wrong_keyword_name_or_value(here):
    pytest.importorskip("mypy")
    Path("use.py").write_text(
        "import fairloop\n"
        "def lift(candidates: fairloop.Candidates) -> object: return candidates.scores\n"
        "fairloop.audit('p.csv', labels={'a': 'f'}, model=['als', fairloop.ALS(factors=8)], strategy=lift, k=[1, 5])\n"
        "fairloop.audit('p.csv', lables='l.csv')\n"
        "fairloop.audti('p.csv')\n"
        "fairloop.simulate('p.csv', exclude='herd')\n"
    )
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "mypy", "--config-file", root / "pyproject.toml", here / "use.py"]
    found = subprocess.run(command, capture_output=True, text=True, cwd=root).stdout
    assert [line.split(":")[1] for line in found.splitlines() if ": error:" in line] == ["4", "5", "6"], found


def test_every_exported_name_exists():
    assert all(getattr(fairloop, name).__name__ == name for name in fairloop.__all__)


@pytest.mark.parametrize("output", [None, "out.csv"])
def test_what_rerank_returns_can_be_pickled(here, output):
    ranked = fairloop.rerank(frame({"a": "M1 F1"}), labels=LABELS, strategy="move-first", output=output)
    again = pickle.loads(pickle.dumps(ranked))
    assert (again.lists["item"].tolist(), again.policy) == (["F1", "M1"], ranked.policy)


def test_a_command_offers_only_the_options_of_its_own_inputs(cli):
    with pytest.raises(fairloop.FairloopError, match="no option clicks"):
        fairloop.simulate("plays.csv", clicks="nonsense")
    with pytest.raises(fairloop.FairloopError, match="no option list_id"):
        fairloop.Policy("policy.json", LABELS, list_id="request")
    assert "--ranks" in cli("labels plays.csv --ranks order -o found.csv", fails=True)
    assert "--promote" in cli("labels plays.csv --promote female -o found.csv", fails=True)
