"""Naming components, and what a user's own are given."""

import numpy as np
import pytest

import fairloop
from tests.helpers import value

QUICK = {"frontier": False, "model": "pop"}


class Bonus:
    def __init__(self, size):
        self.size = size

    def apply(self, candidates):
        return candidates.scores + self.size * candidates.promoted


def ndcg(result):
    return result.metrics.query("metric == 'ndcg' and k == 10 and group == 'all'").groupby("model").value.mean()


def test_two_settings_of_one_model_equal_their_separate_runs(files, cli):
    cli(
        f"audit {files} --model als:factors=4 --model als:as=wide,factors=16 --model als --strategy none "
        "--no-figures -o out"
    )
    found = ndcg(fairloop.open_run("out"))
    for name, factors in ("als:factors=4", 4), ("wide", 16), ("als", 8):
        alone = fairloop.audit("plays.csv", labels="labels.csv", model="als", factors=factors, epochs=3, strategy=())
        assert found[name] == ndcg(alone)["als"]
    assert "Did you mean factors" in cli(f"audit {files} --model als:factros=4 -o other", fails=True)


def test_components_are_named_by_as_by_a_dict_or_by_themselves(small):
    strategies = [Bonus(1), Bonus(1e6), "target:0.5:as=half", {"mine": Bonus(2)}, "upweight:2+balanced:as=both"]
    result = fairloop.audit(**small, **QUICK, strategy=strategies, metric={"size": lambda lists: lists.promoted.sum(1)})
    assert result.info["strategies"] == ["none", "Bonus", "Bonus-2", "half", "mine", "both"]
    assert value(result, "size", k=10, strategy="Bonus") < value(result, "size", k=10, strategy="Bonus-2")
    with pytest.raises(fairloop.FairloopError, match="Two strategies are called x"):
        fairloop.audit(**small, strategy=["balanced:as=x", "shift:2:as=x"])


@pytest.mark.parametrize("seed", [None, 7])
def test_an_als_object_is_seeded_by_the_run(small, seed):
    plays, model = small["plays"], fairloop.ALS(factors=8, epochs=2, seed=seed)
    inputs = {"test": plays[plays.index % 5 == 0], "labels": small["labels"], "strategy": ()}
    result = fairloop.audit(plays[plays.index % 5 > 0], model=model, seeds=3, **inputs)
    assert result.metrics.query("metric == 'ndcg' and k == 100 and group == 'all'").value.nunique() == 3


def test_a_strategy_keeps_no_state_from_one_seed_to_the_next(small):
    class Growing(Bonus):
        def fit(self, context):
            self.size *= 10

    both, second = (
        fairloop.audit(**small, **QUICK, strategy=Growing(10), **seeds).metrics for seeds in ({"seeds": 2}, {"seed": 1})
    )
    assert len(second.merge(both)) == len(second)


def test_plug_ins_get_the_ids_after_the_filter_the_ramp_the_round_and_the_scores(small):
    tracks = small["labels"].assign(track=lambda frame: frame["item"], artist=lambda frame: frame["item"] // 2)
    genders = tracks.drop_duplicates("artist").astype({"artist": str}).set_index("artist").gender
    seen = {"strength": set(), "round": set()}

    def model(plays, item_ids):
        assert len(item_ids) == plays.shape[1] < 200
        return lambda users, items: np.tile(item_ids[items].astype(float), (len(users), 1))

    def strategy(candidates):
        real = candidates.items >= 0
        ids, artists = (of[candidates.items[real]] for of in (candidates.item_ids, candidates.item_artists))
        assert (ids.astype(float) == candidates.scores[real]).all()
        assert (ids.astype(int) // 2 == artists.astype(int)).all()
        assert (genders[artists].isin(["female", "non-binary"]) == candidates.promoted[real]).all()
        seen["strength"].add(candidates.strength)
        return candidates.scores

    def choice(shown, rng):
        assert (shown.item_ids[shown.items].astype(float) == shown.scores).all()
        seen["round"].add(shown.round)
        return shown.items < 0

    inputs = {"items": tracks[["track", "artist"]], "labels": genders.reset_index(), "min_item_users": 20}
    plays = small["plays"].rename(columns={"item": "track"})
    fairloop.simulate(plays, **inputs, model=model, strategy=strategy, choice=choice, rounds=2, ramp=4, seeds=1)
    assert seen == {"strength": {0.25, 0.5, 0.75}, "round": {0, 1}}
