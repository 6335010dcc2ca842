import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import fairloop
from benchmarks.files import list_parts
from fairloop import FairloopError

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def client():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def killing(client, task):
    """A progress that kills one of the two workers once `task` is under way."""
    client.wait_for_workers(2)
    victims = [min(client.run(os.getpid).values())]

    def progress(name, done, total):
        if name == task and done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    progress.victims = victims
    return progress


@pytest.mark.slow
def test_a_simulation_equals_the_one_machine_run_though_a_worker_dies(client, small):
    Path("own.py").write_text("def noisy(c): return c.scores + c.rng.random(c.scores.shape)")
    options = {**small, "strategy": ["target:0.5", "div1", "own.py:noisy"], "rounds": 3, "seeds": 2}
    progress = killing(client, "simulating")
    spread = fairloop.simulate(**options, scheduler=client.scheduler.address, progress=progress)
    assert not progress.victims
    assert spread.metrics.equals(fairloop.simulate(**options).metrics)


@pytest.mark.slow
def test_lists_by_shards_equal_the_one_machine_run_though_a_worker_dies(client, here, small):
    parts, labels = list_parts(here / "parts", 30_000, 200, 0, length=20, part=7000), small["labels"]
    progress = killing(client, "fitting")
    spread = fairloop.audit(
        recs="parts", labels=labels, frontier=False, scheduler=client.scheduler.address, progress=progress
    )
    assert not progress.victims
    assert spread.metrics.equals(fairloop.audit(recs=parts, labels=labels, frontier=False).metrics)
    there, local = (
        fairloop.rerank(parts, labels=labels, strategy="target:0.5", scheduler=at)
        for at in (client.scheduler.address, None)
    )
    assert there.lists.equals(local.lists)
    assert there.policy == local.policy


def test_bad_input_on_a_worker_is_the_same_message(client, small):
    Path("recs.csv").write_text("user,item,rank\na,1,x\n")
    with pytest.raises(FairloopError, match="line 2: rank 'x'"):
        fairloop.audit(recs="recs.csv", labels=small["labels"], scheduler=client.scheduler.address)


@pytest.mark.slow
def test_a_local_cluster_starts_by_itself(files, cli):
    for folder, more in ("here", ""), ("there", "--scheduler local"):
        cli(f"simulate {files} --rounds 1 --seeds 2 --no-figures {more} -o {folder}")
    assert Path("here/metrics.csv").read_bytes() == Path("there/metrics.csv").read_bytes()


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once(files):
    Path("script.py").write_text(
        "import fairloop\n"
        "print('started')\n"
        "def lift(candidates): return candidates.scores + 9 * candidates.promoted\n"
        "result = fairloop.audit('plays.csv', labels='labels.csv', factors=4, model='als', strategy=lift,"
        " frontier=False, scheduler='local')\n"
        "print('lift' in result.summary)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "started\nTrue\n"


def test_goals_by_surface_and_segment_are_met_on_a_cluster_as_on_one_machine(client, service):
    service.candidates.to_parquet("recs.parquet")
    goals = "female>=0.35", "country=local>=history each country"
    options = {"labels": service.labels, "listeners": service.listeners, "history": service.plays, "strategy": "spread"}
    there, alone = (
        fairloop.rerank("recs.parquet", **options, goal=goals, scheduler=at) for at in (client.scheduler.address, None)
    )
    assert there.lists.equals(alone.lists)
    assert (there.goals.value >= there.goals.wanted).all()
