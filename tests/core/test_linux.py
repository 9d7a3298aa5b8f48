import pytest

from qfleet.core import linux

V2 = {
    "proc/self/cgroup": "0::/pod/box\n",
    "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/pod/box/memory.max": "1024\n",
    "sys/fs/cgroup/pod/memory.max": "max\n",
}
V1 = {  # as in a container, whose own group is mounted as the root
    "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1024\n",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_the_limits_of_a_cgroup_and_its_parents_are_found(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(linux.cpu_limits(tmp_path)) == 0.5
    assert linux.memory_limits_bytes(tmp_path) == [1024]
