"""The answer to "Does it last?"."""

from dataclasses import replace

import numpy as np
import pytest

import fairloop
from fairloop.models.scorers import Factors

QUICK = {"frontier": False, "k": 10, "by": "none", "strategy": "target:0.7"}


def said(result):
    return result.answers["answers"]["Does it last?"].replace("\N{MINUS SIGN}", "-")


@pytest.fixture(scope="module")
def withdrawn(small):
    return fairloop.simulate(**small | QUICK, rounds=5, stop_after=0, seeds=2)


def with_learned(result, ends, first=0.1, seeds_apart=0.0):
    """The same run, had its three worlds learned `first` and ended so. As shown, they are 3 points lower."""
    tables = {name: table.copy() for name, table in result.run.tables.items()}
    table = tables["scenario-changes"]
    for name, end in zip(("base", "organic=0.5", "organic=0.5 memory=3"), ends, strict=True):
        for round, stage, gain in (1, "learned", first), (5, "learned", end), (5, "shown", end - 0.03):
            rows = table.eval(f"metric == 'exposure' and stage == '{stage}' and round == {round}") & (
                table.scenario == name
            )
            gains = gain + seeds_apart * (table.seed[rows].to_numpy() - 0.5)
            table.loc[rows, ["change", "low", "high"]] = gains[:, None] + [0, -0.01, 0.01]
    return fairloop.Result(replace(result.run, tables=tables))


@pytest.mark.parametrize(
    ("ends", "verdict", "words"),
    [
        (
            [0.12, 0.06, 0.09],
            "lasts",
            "It lasts in all 3 worlds. After withdrawal the model keeps +6.0 to +12.0 points.",
        ),
        ([0.12, 0.06, 0.06], "fades", "It fades once the model forgets."),
        ([0.12, 0.02, 0.09], "depends", "Of 3 worlds, it lasts in 2, fades in 1."),
        ([0.12, 0.045, 0.09], "depends", "Of 3 worlds, it lasts in 2, fades in 1."),
        ([0.12, 0.06, 0.079], "fades", "It fades once the model forgets."),
        ([0.03, 0.02, -0.05], "fades", "No, it fades in all 3 worlds."),
        ([-0.02, -0.03, -0.08], "reverses", "No, it becomes a loss in all 3 worlds."),
    ],
)
def test_the_verdict_goes_by_what_is_left_of_what_was_learned(withdrawn, ends, verdict, words):
    result = with_learned(withdrawn, ends)
    assert result.answers["lasting"]["verdict"] == verdict
    assert said(result).replace("After target:0.7", "After withdrawal").startswith(words)


def test_a_fall_within_the_noise_leaves_it_uncertain(withdrawn):
    assert said(with_learned(withdrawn, [0.05, 0.05, 0.038], 0.05)).startswith(
        "Of 3 worlds, it lasts in 2, is uncertain in 1."
    )


def test_what_is_shown_is_told_where_it_differs(withdrawn):
    assert said(with_learned(withdrawn, [0.02] * 3, 0.02)).endswith("Listeners see -1.0, as good matches are used up.")


def test_seeds_that_disagree_are_inconclusive_not_without_effect(withdrawn):
    assert said(with_learned(withdrawn, [0.1] * 3, seeds_apart=0.05)).startswith("Inconclusive in all 3 worlds.")


@pytest.mark.parametrize(
    ("options", "needs"),
    [
        ("--rounds 4 --seeds 2", "5 rounds"),
        ("--rounds 3 --seeds 1 --memory 1", "2 seeds"),
        ("--rounds 1 --seeds 1 --no-worlds", "5 rounds and 2 seeds and a model that forgets"),
    ],
)
@pytest.mark.slow
def test_a_short_run_is_too_early_and_its_command_tells(files, cli, options, needs):
    quick = "--model pop --strategy target:0.7 --no-frontier --no-figures --k 10 --by none --stop-after 0"
    printed = cli(f"simulate {files} {quick} {options} -o out")
    assert f"Too early to tell: it takes {needs}." in printed
    command = fairloop.open_run("out").answers["lasting"]["command"]
    assert command in printed
    assert "Too early" not in cli(command.removeprefix("fairloop ") + " --no-figures")


def test_a_model_that_cannot_learn_is_said_to_have_learned_nothing(small):
    def fixed(plays):
        scores = np.random.default_rng(0).random((plays.shape[1], 1), np.float32)
        return Factors(np.ones((plays.shape[0], 1), np.float32), scores)

    result = fairloop.simulate(**small | QUICK, model=fixed, rounds=3, stop_after=2, seeds=1, worlds=False)
    assert said(result).startswith("No: the model learned nothing from it. Listeners see -")


def test_lists_that_repeat_themselves_are_said_to(small):
    options = {"factors": 48, "strategy": "target:0.9", "choice": "all", "exclude": "history", "worlds": False}
    assert "mostly repeats" in said(fairloop.simulate(**small | QUICK | options, rounds=6, stop_after=4, seeds=1))


def test_an_older_run_gives_no_verdict(second_release):
    assert said(fairloop.open_run("loop")).startswith("This run did not measure what the model learned.")
