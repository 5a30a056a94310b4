import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.inference.conjugate.normal_mean import shrink_mean
from bayes_linear.runtime import progress
from tests.cases import D, dataset, model_of


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_importing_loads_nothing_heavy():
    heavy = {"pymc", "pytensor", "arviz", "arviz_stats", "matplotlib", "dask", "sklearn", "numba"}
    assert not heavy & set(run("import sys, bayes_linear; print(*sys.modules)").stdout.split())


def test_closed_forms_need_no_pymc_and_a_healthy_fit_is_silent():
    done = run(
        "import sys, bayes_linear as bl\n"
        "model = bl.linear('target ~ .', bl.datasets.load('diabetes'))\n"
        "model.closed_form(), model.sample(seed=1, sampler='exact')\n"
        "assert 'pytensor' not in sys.modules\n"
        "assert model.sample(seed=1).check().ok"
    )
    assert (done.stdout, done.stderr) == ("", "")


def test_a_model_prints_its_likelihood_and_every_prior():
    text = repr(bl.linear("y ~ x", D, noise="student", prior=bl.Laplace(0, 2)))
    for part in ("5 rows", "StudentT(nu, mu, sigma)", "Laplace(mu=0, b=2)", "Gamma(alpha=2"):
        assert part in text
    assert "Normal(mu=4, sigma=3.062), at the predictors' means" in text


def test_names_stay_text_in_a_notebook():
    model = bl.linear("y ~ .", D.rename(columns={"x": "<b>x</b>"}))
    fit = model.sample(seed=1, sampler="exact")
    for shown in (model, model.closed_form(), fit, fit.check()):
        assert "<b>x" not in shown._repr_html_()
    assert "&lt;b&gt;x" in fit._repr_html_()


def test_a_model_is_immutable_and_independent_of_the_callers_frame():
    frame = D.astype(float)
    model = bl.linear("y ~ x", frame, noise="laplace")
    frame.loc[0, "y"] = 100
    expected = bl.linear("y ~ x", D, noise="laplace").closed_form().coef
    pd.testing.assert_series_equal(model.closed_form().coef, expected)
    with pytest.raises(AttributeError):
        model.terms = ()


def test_idata_is_in_data_units_with_no_internal_variables():
    idata = model_of("stackloss", noise="student").sample(seed=1).idata
    assert set(idata["posterior"].data_vars) == {"beta", "sigma", "nu"}
    assert idata["posterior"]["beta"].dims == ("chain", "draw", "term")
    assert idata["posterior"]["term"].values[0] == "Intercept"


def test_reordered_idata_is_refused_and_not_mislabelled():
    fit = bl.linear("y ~ x", D).sample(seed=1, sampler="exact")
    fit.idata["posterior"] = fit.idata["posterior"].dataset.isel(term=[1, 0])
    with pytest.raises(bl.InputError, match="in their order"):
        fit.predict(D)


@pytest.mark.parametrize(("name", "column"), [("wells", "switch"), ("diabetes", "bmi")])
def test_restored_rows_must_be_paired_as_they_were(name, column):
    model, frame = model_of(name), dataset(name)
    np.testing.assert_allclose(model.closed_form(data=frame[::-1]).coef, model.closed_form().coef)
    with pytest.raises(bl.InputError, match="paired differently"):
        model.closed_form(data=frame.assign(**{column: np.sort(frame[column])}))


@pytest.mark.parametrize("n", [0, 1, 5])
def test_normal_mean_is_the_shrinkage_formula(n):
    x = D.y.to_numpy(float)[:n]
    model = bl.normal_mean(x, mu0=1, sigma0=2, sigma=3)
    mean, variance = shrink_mean(x.mean() if n else 0.0, n, mu0=1, sigma0=2, sigma=3)
    assert model.closed_form().coef["mu"] == pytest.approx(mean)
    assert model.find_map().coef["mu"] == pytest.approx(mean)
    drawn = model.sample(seed=1, sampler="exact").summary().loc["mu"]
    assert abs(drawn["sd"] / np.sqrt(variance) - 1) < 4.5 / np.sqrt(2 * 4000)
    updated = model.update(pd.DataFrame({"x": [7.0, 8.0]})).closed_form().coef["mu"]
    together = bl.normal_mean([*x, 7, 8], mu0=1, sigma0=2, sigma=3).closed_form().coef["mu"]
    assert updated == pytest.approx(together)


@pytest.mark.parametrize(("wanted", "shown"), [(True, True), (False, False), (None, False)])
def test_the_bar_shows_when_asked_and_never_in_a_pipe_otherwise(capsys, wanted, shown):
    model_of("diabetes").sample(seed=1, progress=wanted)
    out, err = capsys.readouterr()
    assert (out, "Sampling" in err) == ("", shown)


def test_the_bar_appears_by_itself_on_long_work_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    model_of("diabetes").sample(seed=1)
    assert "Sampling" in capsys.readouterr().err
