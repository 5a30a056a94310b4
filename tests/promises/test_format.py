"""The saved format's keys, spelt out, so that no renaming in the code can change them unseen."""

import json

import pytest
import xarray as xr

import bayes_linear as bl
from bayes_linear.model.families.beta import Beta
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.censored import Censored
from bayes_linear.model.families.gamma import GammaFamily
from bayes_linear.model.families.hurdle import hurdle_of
from bayes_linear.model.families.known_errors import KnownErrors
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.multinomial import Multinomial
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.ordinal import Ordinal
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.survival.accelerated_time import AcceleratedTime
from bayes_linear.model.families.survival.baseline import Baseline
from bayes_linear.model.families.survival.curve import Curve
from bayes_linear.model.families.survival.periods import Periods
from bayes_linear.model.families.survival.proportional_hazards import ProportionalHazards
from bayes_linear.model.families.varying_noise import VaryingNoise
from bayes_linear.model.families.zero_inflated import ZeroInflated
from bayes_linear.model.priors import InverseRootExponential
from bayes_linear.storage.records import family_record
from tests.groups import SLEEP, SLOPES
from tests.promises.record import MODELS

pytestmark = pytest.mark.filterwarnings("ignore:The draws should not be trusted")

VERSION = 5
MODEL = (
    "terms has_intercept family priors horseshoe rows total_weight observations totals "
    "defaults groups wide sampler seed"
)
DESIGN = (
    "formula swept response intercept inputs reserved missing terms schema state factor_levels "
    "levels labels dropped group_levels sides sparse strata subject survey sampling_weights"
)
SCHEMA = "columns levels integers booleans marks times percents declared na ids"
GROUP = "name columns blocks centre sds typical rows checksum part output least_rho"
ARRAYS = "centre column_mean column_squares column_products column_low column_high factor"
PRIORS = {
    bl.Normal(): "mu sigma",
    bl.StudentT(3): "nu mu sigma",
    bl.Laplace(): "mu b",
    bl.Flat(): "",
    bl.Truncated(bl.Flat(), 0, 1): "lower upper",
    bl.Horseshoe(0.5): "expected_nonzero",
    bl.Exponential(): "lam",
    bl.HalfNormal(): "sigma",
    bl.HalfCauchy(): "beta",
    bl.HalfStudentT(3): "nu sigma",
    InverseRootExponential(1): "lam",
}
SURVIVAL = {"causes": [], "late": False, "intervals": False, "strata": [], "steps": []}
CURVE = {
    "origin": 1,
    "centre": 2,
    "spread": 3,
    "knots": (4,),
    "slopes": (1, 5),
    "quiet": (0, 1) * 2,
}
PERIODS = {"edges": (1,), "later": (0.5,), "ones": 2, "names": ("x",), "means": (3,), "sds": (4,)}
FAMILIES = {
    Linear(bl.StudentNoise(4), 2.0): {
        "name": "linear",
        "errors": {"noise": {"name": "student", "parameters": {"nu": 4}}},
        "sigma": 2,
    },
    Bernoulli("probit"): {"name": "bernoulli", "link": "probit"},
    Binomial("cloglog"): {"name": "binomial", "link": "cloglog"},
    KnownErrors(): {
        "name": "known_errors",
        "errors": {"noise": {"name": "gaussian", "parameters": {}}},
        "sigma": 1,
    },
    Poisson(): {"name": "poisson"},
    Ordinal(("a", "b"), "probit"): {"name": "ordinal", "levels": ["a", "b"], "link": "probit"},
    Multinomial((1, 2), 2): {"name": "multinomial", "levels": [1, 2], "reference": 2},
    VaryingNoise(bl.GaussianNoise()): {
        "name": "varying_noise",
        "errors": {"noise": {"name": "gaussian", "parameters": {}}},
    },
    NegativeBinomial(2.0): {"name": "negative_binomial", "alpha": 2},
    Censored(2.0): {"name": "censored", "sigma": 2, "bracketed": False},
    Beta(2.0): {"name": "beta", "precision": 2},
    hurdle_of(GammaFamily(2.0)): {
        "name": "hurdle",
        "base": {"family": {"name": "gamma", "shape": 2}},
    },
    ZeroInflated(Poisson()): {"name": "zero_inflated", "base": {"family": {"name": "poisson"}}},
    AcceleratedTime("weibull", 2.0): {
        "name": "accelerated_time",
        "distribution": "weibull",
        "sigma": 2,
        "flat_intercepts": False,
        "sigma_of": [],
        **SURVIVAL,
    },
    ProportionalHazards(
        baselines=(Baseline((Curve(**CURVE),), (0,), (6.0,)),), periods=Periods(**PERIODS), last=7.0
    ): {
        "name": "proportional_hazards",
        "baselines": [{"fields": {"curves": (CURVE,), "curve_of": (0,), "heights": (6,)}}],
        "periods": {"fields": PERIODS},
        "last": 7,
        **SURVIVAL,
    },
}


def test_the_keys_are_those_of_this_version(tmp_path):
    MODELS["default"]().sample(10, seed=1, sampler="exact").save(tmp_path / "fit.nc")
    group = xr.load_dataset(tmp_path / "fit.nc", group="bayes_linear", engine="h5netcdf")
    model, design = (json.loads(group.attrs[name]) for name in ("model", "design"))
    assert set(group.attrs) == {"format_version", "written_by", "model", "design"}
    assert group.attrs["format_version"] == VERSION
    assert set(model) == set(MODEL.split())
    assert set(design) == set(DESIGN.split())
    assert set(design["schema"]) == set(SCHEMA.split())
    assert set(group) == set(ARRAYS.split())


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_a_priors_numbers_keep_their_names(prior):
    assert list(prior.parameters) == PRIORS[prior].split()


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_a_familys_fields_keep_their_names(family):
    assert family_record(family) == FAMILIES[family]


def test_the_keys_of_a_group(tmp_path):
    bl.linear(SLOPES, SLEEP).sample(10, seed=1, tune=0).save(tmp_path / "fit.nc")
    tree = xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf")
    assert set(json.loads(tree["bayes_linear"].attrs["model"])["groups"][0]) == set(GROUP.split())
    assert tree["posterior"]["group_scale"].dims == ("chain", "draw", "scale")
    assert tree["group_0"]["effect"].dims == ("chain", "draw", "level", "term")
    assert tree["group_0"].data_vars["information"].dims == ("level", "term", "other_term")
