"""A model that cannot fit is refused before any work is done."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import bayes_linear as bl
from bayes_linear.inference.mixed import system


@pytest.mark.parametrize("sampler", ["auto", "nuts", "collapsed", "hmc"])
@pytest.mark.parametrize(("draws", "free"), [(1000, 2e8), (10, 2e7)], ids=["draws", "products"])
def test_many_levels_of_many_columns(sampler, draws, free, monkeypatch):
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(29)]
    data = {name: rng.normal(size=2000) for name in ("y", *names)} | {"g": np.arange(2000) // 2}
    model = bl.linear(f"y ~ ({' + '.join(names)} | g)", data)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    monkeypatch.setattr(system.System, "jacobian", lambda *_: pytest.fail("the work began"))
    with pytest.raises(bl.InputError, match=r"30,000 group effects.*fewer draws.*fewer columns"):
        model.sample(draws, sampler=sampler)
    if free < 1e8:
        with pytest.raises(bl.InputError, match=r"30,000 group effects.*fewer columns"):
            model.closed_form()


@pytest.mark.parametrize("right", ["x", "x + (1 | g)"])
def test_more_draws_than_any_machine_holds(right):
    model = bl.poisson(f"y ~ {right}", {"y": [1, 0, 2, 5], "x": [0, 1, 2, 3], "g": [0, 0, 1, 1]})
    with pytest.raises(bl.InputError, match=r"400,000,000,000 draws.*GB is free.*fewer draws"):
        model.sample(10**11)
