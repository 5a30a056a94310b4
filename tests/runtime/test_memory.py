import sys

import psutil
import pytest

import bayes_linear as bl
from bayes_linear.runtime import memory

MB = 10**6
UNLIMITED = 9223372036854771712  # as version 1 writes it


def version_2(folder, limit, used, cached=0):
    stat = f"anon 5\nactive_file {cached // 2}\ninactive_file {cached // 2}\n"
    return {
        f"{folder}/memory.{k}": x for k, x in {"max": limit, "current": used, "stat": stat}.items()
    }


def version_1(folder, limit, used, cached=0):
    stat = f"inactive_file 1\ntotal_inactive_file {cached}\n"
    files = {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": stat}
    return {f"memory/{folder}/memory.{k}": x for k, x in files.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", version_2(".", 100 * MB, 70 * MB)),
        ("0::/", version_2(".", 100 * MB, 100 * MB, cached=30 * MB)),
        ("0::/job/step", version_2("job", 100 * MB, 70 * MB) | version_2("job/step", "max", MB)),
        ("3:cpu,cpuacct:/\n2:memory:/docker/a1\n0::/", version_1(".", 90 * MB, 70 * MB, 10 * MB)),
        ("2:memory:/job", version_1(".", UNLIMITED, MB) | version_1("job", 100 * MB, 70 * MB)),
    ],
    ids=["container", "cached files", "a parent's", "hidden group", "batch job"],
)
def test_a_control_groups_limit(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_memory() == 30 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits")
@pytest.mark.parametrize(("name", "part"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_fit_beyond_ulimit_is_refused(name, part):
    model = bl.linear("y ~ x", {"y": [1, 0, 2, 5], "x": [0, 1, 2, 3]})
    process, kind = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), part) + 500 * MB, before[1]))
    try:
        with pytest.raises(bl.InputError, match=r"and 0\.[2-5] GB is free"):
            model.sample(5_000_000, sampler="exact")
    finally:
        process.rlimit(kind, before)


def test_columns_whose_square_does_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 100 * MB)
    rows = {"y": [k % 7 for k in range(3000)], "g": [k % 1500 for k in range(3000)]}
    with pytest.raises(bl.InputError, match=r"1,500 columns needs about 0\.3 GB.*\(1 \| g\)"):
        bl.linear("y ~ C(g)", rows)
