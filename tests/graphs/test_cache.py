"""Compiled code never outlives what it was compiled from."""

import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

import bayes_linear as bl
from bayes_linear.graphs import cache

WIDTH = 10.0


@dataclass(frozen=True)
class Global(bl.Prior):
    def rho(self, beta, xp):
        return (beta / WIDTH) ** 2 / 2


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


def test_a_function_that_pytensor_lacks():
    @dataclass(frozen=True)
    class Odd(bl.Prior):
        def rho(self, beta, xp):
            return xp.float_power(beta, 2)

    model = bl.linear("y ~ 1", {"y": [1.0, 2.0, 4.0]}, intercept=Odd())
    for ask in (model.sample, model.find_map):
        with pytest.raises(bl.InputError, match=r"rho of Odd.*float_power"):
            ask()


def test_a_seed_gives_the_same_draws_fresh_from_disk_in_float32_and_after_damage(tmp_path):
    script = (
        "import sys, bayes_linear as bl\n"
        "model = bl.linear('target ~ bp', bl.datasets.load('diabetes'), sigma='~ bp')\n"
        "total = model.sample(seed=1).summary()['mean'].sum()\n"
        "print('bayes_linear.graphs.compiler' in sys.modules, total.hex())\n"
    )

    def run(flags=""):
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}{flags}"}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    fresh, cached = run(), run()
    for entry in tmp_path.glob("bayes_linear/*/*"):
        entry.write_bytes(b"")
    compiled, sums = zip(*map(str.split, (fresh, cached, run(",floatX=float32"))), strict=True)
    assert (compiled, len(set(sums))) == (("True", "False", "True"), 1)


def test_a_fit_whose_code_is_on_disk_loads_no_pytensor_and_no_xarray():
    script = (
        "import sys, bayes_linear as bl\n"
        "bl.linear('target ~ .', bl.datasets.load('diabetes')).sample(seed=1).summary()\n"
        "print({'pymc', 'pytensor', 'scipy.stats', 'xarray'} & set(sys.modules))"
    )
    for _ in range(2):
        loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() == "set()"
