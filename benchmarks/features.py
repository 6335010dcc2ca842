"""Every feature, through the command line and through Python, on a small and a large input."""

import pyarrow.csv

import fairloop
from benchmarks.measure import FIRST, HETREC, command, generated, name, show, table, timed
from fairloop.core.config.options import flag

_WORLD = {"strategy": "spread:0.5", "organic": 0.5, "memory": 3}


def write_inputs(folder, size):
    data = generated(size)
    pyarrow.csv.write_csv(data.plays_table(), folder / "plays.csv")
    pyarrow.csv.write_csv(data.labels_table(), folder / "labels.csv")
    return folder / "plays.csv", folder / "labels.csv"


def run(folder):
    table("Seconds for each feature", "input", "feature", "command line", "Python", "peak GB")
    show("", "--help", command("--help")[0], "", "")
    show("", "demo", command("demo", "-o", folder / "demo")[0], timed(fairloop.demo)[0], "")
    for size in HETREC, FIRST:
        plays, labels = write_inputs(folder, size)
        lists, out = folder / "lists.parquet", folder / "run"
        jobs = {
            "inspect": ("inspect", plays, {}),
            "recommend": ("recommend", plays, {"n": 100, "output": lists}),
            "rerank": ("rerank", lists, {"strategy": "target:0.5", "output": folder / "reranked.parquet"}),
            "rerank, spread": ("rerank", lists, {"strategy": "spread:0.5", "output": folder / "spread.parquet"}),
            "audit --recs": ("audit", plays, {"recs": lists}),
            "audit": ("audit", plays, {}),
            "audit, ease": ("audit", plays, {"model": "ease", "min_item_users": 40 if size == FIRST else 5}),
            "simulate, 1 round, organic": ("simulate", plays, {"rounds": 1, "seeds": 1, **_WORLD}),
        }
        for title, (job, first, options) in jobs.items():
            words = [word for option, value in options.items() for word in (flag(option), value)]
            seconds, peak = command(
                job,
                first,
                "--labels",
                labels,
                *words,
                *(["-o", out, "--overwrite"] if job in ("audit", "simulate") else []),
            )
            show(
                name(size),
                title,
                seconds,
                timed(getattr(fairloop, job), first, labels=labels, **options)[0],
                peak,
            )
        show(
            name(size),
            "report",
            command("report", out)[0],
            timed(lambda out=out: fairloop.open_run(out).write_report())[0],
            "",
        )


def page(folder):
    strategies = ("shift:7", "move-first", "balanced", "target:0.5", "quota:0.4")
    fairloop.demo(output=folder / "page", rounds=20, strategy=strategies, figures=False)
    seconds = command("report", folder / "page", "--no-figures")[0]
    table("The page for 6 strategies, 3 seeds and 21 rounds", "seconds", "MB")
    show(seconds, (folder / "page/report.html").stat().st_size / 1e6)
