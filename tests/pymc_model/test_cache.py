"""Compiled code never outlives what it was compiled from."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear.pymc_model import cache

WIDTH = 10.0


@dataclass(frozen=True)
class Global(bl.Prior):
    def rho(self, beta, xp):
        return (beta / WIDTH) ** 2 / 2


@pytest.mark.slow
def test_a_prior_that_reads_a_global(monkeypatch):
    prior, data = Global(), {"y": [1.0, 2.0, 3.0]}
    for width in (10.0, 0.1):
        monkeypatch.setitem(globals(), "WIDTH", width)
        model = bl.linear("y ~ 1", data, intercept=prior, sigma=1)
        row = model.sample(seed=1).summary().loc["Intercept"]
        assert abs(row["mean"] - 6 / (3 + width**-2)) < 4.5 * row["mcse_mean"]
        assert model.priors["Intercept"].scale == pytest.approx(width, rel=0.01)


def test_another_version_of_a_library_gets_another_folder(monkeypatch):
    folders = {cache.folder.__wrapped__()}
    for library in ("numba", "nutpie", "pymc", "pytensor"):
        monkeypatch.setattr(cache, "version", lambda name, new=library: "2" if name == new else "1")
        folders.add(cache.folder.__wrapped__())
    assert len(folders) == 5


def test_a_library_that_was_loaded_before_its_upgrade_gets_another_folder(monkeypatch):
    installed = cache.folder.__wrapped__()
    monkeypatch.setattr(np, "__version__", "1.0")
    assert cache.folder.__wrapped__() != installed


UPGRADE = """
import pathlib, numba.core.ccallback
from bayes_linear.pymc_model import cache

code = numba.core.ccallback.CFunc(lambda: 1, ((), numba.int64), {}, {})._compile_uncached()
code.library.enable_object_caching()
with numba.core.compiler_lock.global_compiler_lock:
    code.library._ensure_finalized()
cache.save("before", code)
print(cache.load("before") is not None)
for name in ("bayes_linear/graphs/compiler.py", "nutpie/__init__.py"):
    cache._ON_IMPORT = cache._ON_IMPORT if name.startswith("bayes") else cache._stamps()
    pathlib.Path(name).write_text("# a new release")
    cache.save(name, code)
    print(cache.load("before") is not None, len(list(cache.folder().iterdir())))
"""


def test_a_process_that_lives_through_an_upgrade_leaves_the_disk_alone(tmp_path):
    shutil.copytree(Path(bl.__file__).parent, tmp_path / "bayes_linear")
    (tmp_path / "nutpie").mkdir()
    (tmp_path / "nutpie" / "__init__.py").touch()
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'kept'}"}
    command = [sys.executable, "-c", UPGRADE]
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert said.splitlines() == ["True", "False 1", "False 1"]


@pytest.mark.parametrize(
    ("flags", "setting"),
    [
        ("", ""),
        ("", "base_compiledir = ~/scratch/%(USER)s"),
        ("", "base_compiledir = ~/100%"),
        ("floatX=float64, base_compiledir='~/a,b'", "base_compiledir = ~/scratch"),
    ],
)
def test_the_folder_is_pytensors(flags, setting, tmp_path, monkeypatch):
    from pytensor.configparser import _create_default_config

    (tmp_path / ".pytensorrc").write_text(f"[global]\n{setting}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTENSOR_FLAGS", flags)
    monkeypatch.delenv("PYTENSORRC", raising=False)
    base = _create_default_config().fetch_val_for_key("base_compiledir") if setting else None
    assert cache.folder.__wrapped__().parents[1] == Path(base or "~/.pytensor").expanduser()


def test_a_function_that_pytensor_lacks():
    @dataclass(frozen=True)
    class Odd(bl.Prior):
        def rho(self, beta, xp):
            return xp.float_power(beta, 2)

    model = bl.linear("y ~ 1", {"y": [1.0, 2.0, 4.0]}, intercept=Odd())
    for ask in (model.sample, model.find_map):
        with pytest.raises(bl.InputError, match=r"rho of Odd.*float_power"):
            ask()


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_fresh_from_disk_in_float32_and_after_damage(tmp_path):
    script = (
        "import sys, bayes_linear as bl\n"
        "model = bl.linear('target ~ bp', bl.datasets.load('diabetes'), sigma='~ bp')\n"
        "total = model.sample(seed=1).summary()['mean'].sum()\n"
        "print('bayes_linear.pymc_model.compiler' in sys.modules, total.hex())\n"
    )

    def run(flags=""):
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}{flags}"}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    fresh, cached = run(), run()
    for entry in tmp_path.glob("bayes_linear/*/*"):
        entry.write_bytes(b"")
    compiled, sums = zip(*map(str.split, (fresh, cached, run(",floatX=float32"))), strict=True)
    assert (compiled, len(set(sums))) == (("True", "False", "True"), 1)


@pytest.mark.slow
def test_a_fit_whose_code_is_on_disk_loads_no_pytensor():
    script = (
        "import sys, bayes_linear as bl\n"
        "bl.linear('target ~ .', bl.datasets.load('diabetes')).sample(seed=1).summary()\n"
        "print({'pymc', 'pytensor'} & set(sys.modules))"
    )
    for _ in range(2):
        loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() == "set()"
