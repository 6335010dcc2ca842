import pytest

from fairloop.core.system import machine
from tests.helpers import write

VERSION_2 = {
    "own": "0::/slurm/job_7/step_0\n",
    "cgroup/memory.max": "max\n",
    "cgroup/slurm/job_7/memory.max": "5000000\n",
    "cgroup/slurm/job_7/step_0/memory.max": "max\n",
    "cgroup/slurm/job_7/cpu.max": "max 100000\n",
    "cgroup/slurm/job_7/step_0/cpu.max": "250000 100000\n",
    "cgroup/slurm/job_8/memory.max": "1\n",
}
VERSION_1 = {
    "own": "4:memory:/job\n3:cpu,cpuacct:/job\n2:cpuset:/other\n",
    "cgroup/memory/job/memory.limit_in_bytes": "5000000\n",
    "cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n",
    "cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_limits_are_those_of_the_process_s_own_group(here, monkeypatch, files):
    for name, content in files.items():
        write(name, content)
    monkeypatch.setattr(machine, "_MEMBERSHIP", here / "own")
    monkeypatch.setattr(machine, "_CGROUPS", here / "cgroup")
    monkeypatch.setattr(machine, "_quota_of_cores", machine._quota_of_cores.__wrapped__)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.machine_bytes(), machine.cores()) == (5_000_000, 3)
