"""Which matters more for a loop's balance: the strategy, or how listeners choose?

The question is that of Ferraro, Ekstrand and Bauer (RecSys 2024). Give plays, labels and perhaps a map of tracks to
ask it of your own data.
"""

import sys

import fairloop


def study(**inputs):
    """The women's share of all listening at the end, by choice model and strategy; and how far each moves it."""
    result = fairloop.simulate(
        **inputs,
        strategy=["move-first", "balanced", "target:0.5"],
        vary={"choice": ["random", "biased", "wary"]},
        frontier=False,
    )
    table = result.table("listened_share:female", by=["scenario", "strategy"])
    shares = table.frame.pivot(index="scenario", columns="strategy", values="listened_share:female")
    print(table)
    for name, means in ("strategies", shares.mean(axis=0)), ("choice models", shares.mean(axis=1)):
        print(f"The {name} differ by up to {100 * (means.max() - means.min()):.1f} points.")
    return result


if __name__ == "__main__":
    if sys.argv[1:]:
        study(**dict(zip(("plays", "labels", "items"), sys.argv[1:], strict=False)), labelled_only=True, rounds=10)
    else:
        data = fairloop.generate(500, 400, 10_000)
        result = study(plays=data.plays_table(), labels=data.labels_table(), factors=16, rounds=2, seeds=2)
        print("On generated data:", result.summary, sep="\n")
