import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayes_linear as bl
from bayes_linear.inference.draws import Draws
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.storage.migrations import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = pd.read_csv(FIXTURES / "v1" / "rows.csv")
KINDS = "gaussian laplace student logistic normal_mean horseshoe user_prior arrays".split()  # noqa: SIM905


def exact(model):
    return model.sample(seed=1, sampler="exact")


def unsampled(model):
    """A fit with arbitrary draws, for models whose sampling is beside the point."""
    beta = np.random.default_rng(0).normal(size=(2, 5, len(model.terms)))
    scales = {} if isinstance(model.priors["sigma"], float) else {"sigma": np.ones((2, 5))}
    return bl.Fit(model, Draws(beta, scales).to_idata(model.terms, {}), "nuts", 1)


@pytest.fixture(scope="module")
def fit():
    return exact(bl.linear("y ~ scale(x) * g + poly(z, 2) + offset(u)", ROWS, weights="w"))


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.fixture
def reloaded(tmp_path):
    def reload(fit):
        fit.save(tmp_path / "again.nc")
        return bl.load(tmp_path / "again.nc")

    return reload


def test_save_then_load_changes_nothing(fit, path):
    loaded = bl.load(path)
    assert loaded.idata.identical(fit.idata)
    assert (repr(loaded), repr(loaded.model)) == (repr(fit), repr(fit.model))
    assert loaded.model.priors == fit.model.priors
    assert_frame_equal(loaded.predict(ROWS), fit.predict(ROWS), check_exact=True)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


def test_a_new_process_predicts_identically_without_pymc(fit, path):
    code = """
import json, sys
import bayes_linear as bl
predictions = bl.load(sys.argv[1]).predict(sys.argv[2])
assert not {"pymc", "pytensor", "nutpie"} & set(sys.modules)
print(json.dumps(predictions.to_dict("list")))
"""
    command = [sys.executable, "-W", "error", "-c", code, path, FIXTURES / "v1" / "rows.csv"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == fit.predict(ROWS).to_dict("list")


def test_plain_arviz_opens_it(fit, path):
    with az.from_netcdf(path) as idata:
        assert_allclose(az.summary(idata, round_to="none")["mean"], fit.summary()["mean"])


def test_a_loaded_gaussian_model_carries_on_without_its_rows(fit, path):
    loaded = bl.load(path)
    assert_frame_equal(exact(loaded.model).summary(), fit.summary())
    updated = [each.model.update(ROWS.head(9)).closed_form().coef for each in (loaded, fit)]
    assert_series_equal(*updated)
    without, with_rows = loaded.check(), loaded.check(data=ROWS)
    assert without.ok and not without.complete
    assert with_rows.ok and with_rows.complete


def test_a_method_that_needs_the_rows_asks_for_them():
    model = bl.load(FIXTURES / "v1" / "logistic.nc").model
    with pytest.raises(bl.InputError, match="training rows"):
        model.closed_form()
    with pytest.raises(bl.InputError, match="differs in"):
        model.closed_form(data=ROWS.assign(x=ROWS["x"] * 2))
    fresh = bl.logistic("outcome ~ scale(x) + g", ROWS, event="no")
    assert_series_equal(model.closed_form(data=ROWS).coef, fresh.closed_form().coef)


LATER = ["probit", "poisson", "negative_binomial", "groups", "known_errors"]


@pytest.mark.parametrize("name", [*(f"v1/{k}" for k in KINDS), *(f"v2/{k}" for k in KINDS + LATER)])
def test_files_of_every_format_still_load(name, reloaded):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    old = bl.load(FIXTURES / f"{name}.nc")
    for fit in (old, reloaded(old)):
        assert {term: str(prior) for term, prior in fit.model.priors.items()} == expected["priors"]
        assert (fit.model.event, fit.model.rows, fit.seed) == (expected["event"], 60, 1)
        predictions = pd.DataFrame(expected["predictions"])
        assert_frame_equal(fit.predict(ROWS.head(4), kind="mean"), predictions, rtol=1e-10)
        assert_allclose(fit.predict(ROWS.head(4))["sd"], expected["outcome_sd"], rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": bl.StudentT(3, 1, 2), "sigma": bl.HalfStudentT(4, 2), "intercept": bl.Flat()},
        {"prior": {"x": bl.Laplace(0, 1 / 3)}, "sigma": bl.HalfCauchy(2), "center": False},
        {"noise": bl.StudentNoise(nu=5), "sigma": bl.Flat(), "intercept": False},
        {"noise": "laplace", "sigma": 2},
        {"prior": bl.Horseshoe()},
    ],
)
def test_the_density_survives(options, reloaded):
    model = bl.linear("y ~ x + z + g", ROWS, **options)
    loaded = reloaded(unsampled(model)).model
    assert (loaded.priors, repr(loaded)) == (model.priors, repr(model))
    theta = np.linspace(-1, 1, len(model.terms))
    at = theta, model._problem.scales(sigma=1.5)
    assert LogPosterior(loaded._with(ROWS)).without_jacobian(*at) == LogPosterior(
        model._problem
    ).without_jacobian(*at)


def test_a_mean_of_no_rows_saves(reloaded):
    fit = exact(bl.normal_mean([], mu0=3, sigma0=2, sigma=1))
    assert_frame_equal(exact(reloaded(fit).model).summary(), fit.summary())


@dataclass(frozen=True)
class Normal(bl.Prior):
    mu: float
    sigma: float

    def rho(self, beta, xp):
        return ((beta - self.mu) / self.sigma) ** 4


def test_a_users_prior_is_not_mistaken_for_ours(reloaded):
    fit = unsampled(bl.linear("y ~ x", ROWS, prior=Normal(0, 1), sigma=1))
    loaded = reloaded(reloaded(fit))
    assert repr(loaded.model) == repr(fit.model)
    assert_frame_equal(loaded.predict(ROWS), fit.predict(ROWS))
    model = loaded.model
    for method in (model.closed_form, model.find_map, model.sample, model.to_pymc):
        with pytest.raises(bl.InputError, match="with your Normal class"):
            method(data=ROWS)
    assert set(loaded.check().table["status"]) == {"unavailable"}


def test_a_users_noise_is_refused(tmp_path):
    class Wider(bl.GaussianNoise):
        pass

    with pytest.raises(bl.InputError, match="your own noise, Wider"):
        unsampled(bl.linear("y ~ x", ROWS, noise=Wider())).save(tmp_path / "fit.nc")


def test_any_name_saves(reloaded):
    names = [
        "a/b",
        "sigma",
        "größe 😀",
        "two\nlines",
        "nul\0",
        "n\0l",
        "chain",
        "'\"\\",
        "x" * 70_000,
    ]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
    fit = exact(bl.linear(X, ROWS["y"]))
    loaded = reloaded(fit)
    assert loaded.idata.identical(fit.idata)
    assert_frame_equal(loaded.predict(X), fit.predict(X))


def test_a_users_groups_survive(fit, reloaded):
    idata = fit.idata.copy()
    idata["notes"] = xr.Dataset({"kept": ("k", [True, False])}, attrs={"final": True, "by": "me"})
    idata["posterior"]["twice"] = 2 * idata["posterior"]["sigma"]
    loaded = reloaded(replace(fit, idata=idata)).idata
    assert loaded.equals(idata)
    assert loaded["notes"].attrs == {"final": "true", "by": "me"}


def test_a_refused_save_leaves_the_old_file(fit, path):
    before = path.read_bytes()
    unstorable = fit.idata.copy()
    unstorable["notes"] = xr.Dataset({"objects": ("k", [{}, {}])})
    reordered = fit.idata.isel(term=slice(None, None, -1))
    for idata, message in [(unstorable, "cannot store"), (reordered, "model's terms")]:
        with pytest.raises(bl.InputError, match=message):
            replace(fit, idata=idata).save(path)
    assert path.read_bytes() == before


def test_cut_and_corrupted_files(fit, path):
    whole = path.read_bytes()
    inside = whole.index(fit.idata["posterior"]["beta"].values[0, 0, 0].tobytes())
    flipped = whole[:inside] + bytes([whole[inside] ^ 1]) + whole[inside + 1 :]
    for content in (whole[:20], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(bl.InputError, match="damaged or cut short"):
            bl.load(path)


def test_foreign_and_missing_files(fit, tmp_path):
    fit.idata.to_netcdf(tmp_path / "draws.nc")
    (tmp_path / "empty.nc").touch()
    for path, message in [
        (tmp_path / "draws.nc", "holds no model"),
        (tmp_path / "empty.nc", "not a saved fit"),
        (FIXTURES / "v1" / "rows.csv", "not a saved fit"),
        (tmp_path / "absent.nc", "No such file"),
        (tmp_path, "Cannot read"),
        (fit, "takes the path"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            bl.load(path)


@pytest.mark.parametrize(
    ("attribute", "change", "message"),
    [
        ("format_version", lambda old: old + 1, f"format {FORMAT_VERSION + 1}.*Upgrade"),
        ("model", lambda old: old.replace("Normal", "Cauchy"), "no prior called 'Cauchy'"),
        ("model", lambda old: old.replace("Intercept", "other"), "do not agree"),
        ("model", lambda old: old[:-5], "damaged"),
        ("design", lambda old: old.replace("offset(u)", "print(u)"), "print"),
    ],
)
def test_altered_files(path, attribute, change, message, capsys):
    with h5netcdf.File(path, "a") as file:
        attrs = file["bayes_linear"].attrs
        attrs[attribute] = change(attrs[attribute])
    with pytest.raises(bl.InputError, match=message):
        bl.load(path)
    assert not capsys.readouterr().out
