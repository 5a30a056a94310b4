"""A fault in any piece that a wrong answer could come from makes `check()` fail.

Most are planted where the solvers, the samplers and their references share code, so that only the
textbook model can tell. The rest are in what a sampler alone uses, which its reference must tell.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from bayes_linear.check import crosscheck
from bayes_linear.check.densities import DENSITY, LIKELIHOOD
from bayes_linear.check.latent_modes import CONDITIONAL, MARGINAL
from bayes_linear.check.modes import MAP, check_modes
from bayes_linear.inference.conjugate.regression import Spectrum
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed import marginal_mode as group_mode
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.level_factors import ChainFactor, LevelFactor
from bayes_linear.inference.mixed.system import System
from bayes_linear.inference.modes import joint_mode
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.hmc import likelihood as hmc_likelihood
from bayes_linear.inputs.design.latent.rows import BasisRows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.centring import Centring
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.survival import summed
from bayes_linear.model.families.survival.accelerated_time import AcceleratedTime
from bayes_linear.model.families.survival.periods import Periods
from bayes_linear.model.families.survival.proportional_hazards import ProportionalHazards
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import Gamma, IndependentPriors, InverseRootExponential
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.summaries import qr
from bayes_linear.model.terms.group import GroupTerm
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.model.terms.precision import Markov
from bayes_linear.model.terms.series import SeriesTerm
from tests import curves
from tests.cases import ElasticNet
from tests.groups import SLEEP, SLOPES, table

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")

ROWS = table(120).assign(
    u=lambda d: np.sin(d.index) / 2,
    se=lambda d: 1 + d.w / 4,
    k=lambda d: d["count"].clip(0, 3),
    level=lambda d: np.digitize(d.y, [-0.5, 1]),
    size=lambda d: np.exp(d.y / 2),
    share=lambda d: d["size"] / (1 + d["size"]),
    spent=lambda d: d["size"] * (d["count"] > 0),
    start=lambda d: d["size"].min() / 2 * (d.index % 2),
)
WITH_AND_WITHOUT = pytest.mark.parametrize("groups", ["", " + (1 | a)"], ids=["plain", "groups"])


def failures(check):
    failed = set(check.table.loc[check.table["status"] == "failed", "comparison"])
    # With groups and a kink there is no closed form, and `checked` gives no real draws. Densities
    # that agree are then left out of the table, and only those that disagree are shown.
    nothing = (check.table["status"] == "unavailable").all()
    assert check.ok == (not failed and not nothing)
    return failed


def wrap(owner, name, change):
    """A fault that passes a method, and then its arguments, to `change`."""

    def plant(monkeypatch):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: change(real, *args, **kwargs))

    return plant


def times(owner, name, factor):
    return wrap(owner, name, lambda real, *args, **kwargs: factor * real(*args, **kwargs))


def together(*faults):
    return lambda monkeypatch: [plant(monkeypatch) for plant in faults]


def _with_centre(real, centring, X):
    return real(replace(centring, centre=1.02 * centring.centre), X)


def _without_offset(real, problem, rows, *args, **kwargs):
    return real(problem, replace(rows, offset=0 * rows.offset), *args, **kwargs)


def _without_weights(monkeypatch):
    for owner, name in ((Problem, "centred"), (System, "jacobian")):
        change = lambda real, own, rows: real(own, replace(rows, weights=rows.weights**0))  # noqa: E731
        wrap(owner, name, change)(monkeypatch)
    monkeypatch.setattr(Block, "precision", property(lambda rows: rows.weights**0))


def _evidence(real, spectrum, sigma, *args):
    seen = np.log(spectrum.s**2 / sigma**2 + spectrum.proper).sum(axis=-1)
    return real(spectrum, sigma, *args) + seen / 4


def _spectrum(real, problem, precision):
    return replace(found := real(problem, precision), t=1.02 * found.t)


def _ridge(real, A, b, penalty, location):
    return real(A, 1.001 * b, penalty, location)


def _elimination(shift):
    def shifted(real, factor, root, H):
        real(factor, root, H + shift * np.eye(H.shape[-2])[..., None])

    return wrap(LevelFactor, "__init__", shifted)


EVERYWHERE = {
    "centred columns": together(
        wrap(Centring, "columns", _with_centre), wrap(Centring, "triangle", _with_centre)
    ),
    "uncentred coefficients": together(
        wrap(Centring, "to_beta", _with_centre), wrap(Centring, "to_theta", _with_centre)
    ),
    "eta": times(Problem, "eta", 1.02),
    "offset": together(
        wrap(Problem, "eta", _without_offset),
        wrap(qr, "of_rows", lambda real, rows: real(replace(rows, offset=0 * rows.offset))),
    ),
    "weights": _without_weights,
}
# By the family and whether there are groups: each has its own elimination and its own way back.
DETERMINANT = times(Cholesky, "log_det", 0.5)
OWN = {
    ("linear", False): {
        "elimination": wrap(Spectrum, "of", _spectrum),
        "log determinant": wrap(Spectrum, "log_evidence", _evidence),
        "map back": wrap(Spectrum, "theta", lambda real, own, z, s: real(own, 0.8 * z, s)),
    },
    ("linear", True): {
        "elimination": _elimination(0.2),
        "log determinant": DETERMINANT,
        "back substitution": times(LevelFactor, "backward", 0.8),
        "map back": wrap(System, "effects", lambda real, own, x: real(own, 0.9 * x)),
    },
    ("poisson", False): {
        "elimination": times(qr, "solve_gram", 0),
        "map back": wrap(Collector, "add", lambda real, own, psi, x: real(own, psi, _shrunk(x))),
    },
    ("poisson", True): {
        # Newton finds the mode all the same, so this acts only through the determinant.
        "elimination": _elimination(5),
        "log determinant": DETERMINANT,
        "Fisher's information": times(Evaluation, "information", 1.2),
        "map back": wrap(Collector, "add", lambda real, own, psi, x: real(own, psi, _shrunk(x))),
    },
}


def _shrunk(x):
    return x - 0.2 * (x - x.mean(axis=(1, 2), keepdims=True))


def fitted(family, groups):
    if family == "linear":
        response, sampler = "y", "collapsed" if groups else "exact"
    else:
        response, sampler = "count", "hmc"
    formula = f"{response} ~ x + z{' + (1 + x | a)' * groups}"
    model = getattr(bl, family)(formula, ROWS, weights="w", offset="u")
    return model.sample(seed=1, sampler=sampler)


@pytest.mark.parametrize(("family", "groups"), OWN)
def test_without_a_fault_everything_is_compared_and_passes(family, groups):
    check = fitted(family, groups).check()
    assert check.ok and check.complete, check


@pytest.mark.slow_for(r"poisson-True-.*(centred|eta|weights)")
@pytest.mark.parametrize(
    ("family", "groups", "fault"), [(*key, name) for key in OWN for name in EVERYWHERE | OWN[key]]
)
@pytest.mark.slow_for(r"poisson-True-(elim|log det|offset|map)")
def test_a_fit_made_with_a_fault_fails(monkeypatch, family, groups, fault):
    (EVERYWHERE | OWN[family, groups])[fault](monkeypatch)
    assert failures(fitted(family, groups).check())


@pytest.mark.parametrize(
    ("change", "comparison"),
    [
        (lambda found: {"beta": 0 * found.beta + 999}, CONDITIONAL),
        (lambda found: {"effects": (0 * found.effects[0],)}, CONDITIONAL),
        (lambda found: {"psi": found.psi * [1, 1.02, 1, 1]}, MARGINAL),
        (lambda found: {"psi": found.psi * [1, 1, 1, 0.95]}, MARGINAL),
    ],
    ids=["coefficients", "effects", "sd", "correlation"],
)
def test_all_that_the_closed_form_reports_is_read(monkeypatch, change, comparison):
    real = group_mode.marginal_mode
    monkeypatch.setattr(group_mode, "marginal_mode", lambda p: replace(real(p), **change(real(p))))
    assert comparison in failures(bl.linear(SLOPES, SLEEP).sample(seed=1).check())


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "noise", "seed"), [(800, 0, 3), (800, 0, 21), (5000, 0.3, 1)])
def test_a_random_walk_raises_no_false_alarm_and_hides_no_fault(monkeypatch, rows, noise, seed):
    """ρ is all but 1, and without noise σ is 0. Rounding is at its worst there."""
    rng = np.random.default_rng(seed)
    y = 0.06 * rng.normal(size=rows).cumsum() + noise * rng.normal(size=rows)

    def problem():
        return bl.linear("y ~ ar1(t)", {"t": np.arange(rows), "y": y})._problem

    assert {row.status for row in check_modes(problem())} == {"passed"}
    found = group_mode.marginal_mode(problem())
    for psi in (found.psi * [1, 1.01, 1], found.psi + np.array([0.005, 0, 0])):
        monkeypatch.setattr(group_mode, "marginal_mode", lambda _, psi=psi: replace(found, psi=psi))
        assert MARGINAL in {r.comparison for r in check_modes(problem()) if r.status == "failed"}


def test_coefficients_that_leave_out_the_determinant(monkeypatch):
    """They are the joint mode's, which `find_MAP` gives too."""
    real = group_mode.marginal_mode

    def joint(problem):
        given, top = group_mode.ridge_at(problem, found := real(problem))
        beta = problem.centring.to_beta(given.system.theta(top.x))
        return replace(found, beta=beta, effects=given.system.effects(top.x))

    monkeypatch.setattr(group_mode, "marginal_mode", joint)
    assert failures(checked(bl.logistic("event ~ x + (1 | c)", ROWS.assign(event=ROWS.y > 1)))) == {
        MARGINAL
    }


def checked(model):
    """The check, with a few points about the mode in place of draws, which saves sampling."""
    problem, rng, size = model._problem, np.random.default_rng(0), (1, 6)
    near = approximate(problem.without_latent)
    theta = near.theta_at(0.3 * rng.standard_normal((*size, problem.d)))
    scales = {
        name: near.scales[name] * rng.uniform(0.7, 1.4, size)
        for name in problem.inferred_parameters
    }
    for term in problem.latent:
        psi = rng.uniform(0.3, 0.8, (*size, term.size))
        scales |= dict(zip(term.names, np.moveaxis(term.report(psi), -1, 0), strict=True))
    effects = tuple(rng.normal(0, 0.3, (*term.shape, *size)) for term in problem.latent)
    draws = Draws(problem.centring.to_beta(theta), scales, effects=effects)
    return crosscheck.check(problem, draws)


FAMILIES = {
    "gaussian": partial(bl.linear, response="y"),
    "laplace": partial(bl.linear, response="y", noise="laplace"),
    "student": partial(bl.linear, response="y", noise="student"),
    "known errors": partial(bl.linear, response="y", sigma="se"),
    "varying noise": partial(bl.linear, response="y", sigma="~ z"),
    "logit": partial(bl.logistic, response="event"),
    "probit": partial(bl.logistic, response="event", link="probit"),
    "cloglog": partial(bl.logistic, response="event", link="cloglog"),
    "binomial": partial(bl.logistic, response="k", trials=3),
    "poisson": partial(bl.poisson, response="count"),
    "negative binomial": partial(bl.negative_binomial, response="count"),
    "ordinal": partial(bl.ordinal, response="level"),
    "ordered probit": partial(bl.ordinal, response="level", link="probit"),
    "multinomial": partial(bl.multinomial, response="level"),
}
OUTCOMES = {
    "censored": partial(bl.linear, response="y", censored=(-0.5, 2)),
    "gamma": partial(bl.gamma, response="size"),
    "beta": partial(bl.beta, response="share"),
    "zero-inflated": partial(bl.poisson, response="count", zero_inflation="~ z"),
    "hurdle": partial(bl.negative_binomial, response="count", hurdle="~ z"),
    "hurdle gamma": partial(bl.gamma, response="spent", hurdle="~ z"),
    **{
        name: partial(bl.survival, response="size", event="event", entry="start", distribution=name)
        for name in ("flexible", "weibull", "lognormal", "loglogistic")
    },
}
FAMILIES |= OUTCOMES


def build(family, groups, **more):
    options = dict(FAMILIES[family].keywords) | more
    return FAMILIES[family].func(f"{options.pop('response')} ~ x{groups}", ROWS, **options)


@pytest.mark.slow_for(r"^(?!poisson|gaussian|logit).*\|")
@pytest.mark.parametrize(
    ("family", "groups"),
    [(name, g) for name in FAMILIES for g in ("", " + (1 | a)")],
)
@pytest.mark.slow
def test_each_familys_likelihood(monkeypatch, family, groups):
    """Every NumPy form is given the same wrong response, so that they agree with each other."""
    assert not failures(checked(model := build(family, groups)))
    wrap(Evaluation, "call", _on_other_response)(monkeypatch)
    wrap(ProportionalHazards, "summed", _summed_on_other_response)(monkeypatch)
    found = failures(checked(build(family, groups)))
    assert LIKELIHOOD in found
    assert is_least_squares(model._problem) or DENSITY in found


def _with_other_response(rows):
    y, known = rows.y.copy(), dict(rows.known)
    y[np.argsort(y)[-1:]] = np.sort(y)[:1]
    if "event" in known:  # the flexible baseline has its times in η already
        known["event"] = np.abs(known["event"] - (y == y.min()))
    return replace(rows, y=y, known=known)


def _on_other_response(real, at, *arguments):
    return real(replace(at, rows=_with_other_response(at.rows)), *arguments)


def _summed_on_other_response(real, family, rows, X):
    return real(family, replace(_with_other_response(rows), y=rows.y), X)


def _stretched_basis(real, family, rows):
    return {output: 1.02 * matrix for output, matrix in real(family, rows).items()}


# Each has the model's arguments, and a comparison that must catch it.
OF_A_BASELINE = {
    "the basis": (wrap(ProportionalHazards, "basis", _stretched_basis), {}, LIKELIHOOD),
    "the periods": (times(Periods, "Z", 1.1), {"varying": "x"}, LIKELIHOOD),
    "the summed rows": (times(summed, "log_slope", 1.02), {}, DENSITY),
    "a Weibull's strata": (
        wrap(AcceleratedTime, "basis", _stretched_basis),
        {"strata": "w", "distribution": "weibull"},
        LIKELIHOOD,
    ),
}


@pytest.mark.slow_for("periods|strata")
@pytest.mark.parametrize("fault", OF_A_BASELINE)
def test_a_baseline(monkeypatch, fault):
    plant, options, comparison = OF_A_BASELINE[fault]
    assert not failures(checked(build("flexible", "", **options)))
    plant(monkeypatch)
    assert comparison in failures(checked(build("flexible", "", **options)))


def _off_a_little(real, family, y, eta, *rest, **given):
    return real(family, y, eta + 1e-3, *rest, **given)


def _summed_off_a_little(real, total, theta, **asked):
    return real(total, theta, **asked)[0], real(total, theta + 1e-3, **asked)[1]


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.slow_for(r"lognormal|loglogistic|inflated|beta|weibull")
def test_a_score_that_is_not_its_likelihoods(monkeypatch, family):
    kind = type(build(family, "")._problem.family)
    assert not failures(checked(build(family, "")))
    for name in ("score", "derivatives"):
        wrap(kind, name, _off_a_little)(monkeypatch)
    wrap(summed.Summed, "__call__", _summed_off_a_little)(monkeypatch)
    assert MAP in failures(checked(build(family, "")))


@pytest.mark.parametrize("family", ["beta", "zero-inflated"])
@pytest.mark.slow_for(r"inflated")
def test_a_wrong_curvature(monkeypatch, family):
    """Laplace's determinant is then another, and no longer PyMC's."""
    assert not failures(checked(build(family, " + (1 | a)")))
    monkeypatch.setattr(Evaluation, "curvature", lambda at: 1.1 * at.information())
    assert failures(checked(build(family, " + (1 | a)")))


def wider(kind, field):
    """Every NumPy form of a prior, with one of its numbers 20% too large."""

    def change(real, prior, *arguments):
        wrong = kind.unchecked(**prior.parameters | {field: 1.2 * getattr(prior, field)})
        return real(wrong, *arguments)

    return together(*(wrap(kind, name, change) for name in ("log_density", "gradient")))


def _precision(monkeypatch):
    real = IndependentPriors.precision.func
    monkeypatch.setattr(IndependentPriors, "precision", property(lambda own: 1.2 * real(own)))


PRIORS = {
    "Normal": ("gaussian", {"prior": bl.Normal(0, 0.2)}, _precision),
    "default": ("poisson", {}, _precision),
    "StudentT": ("gaussian", {"prior": bl.StudentT(3, 0, 0.2)}, wider(bl.StudentT, "sigma")),
    "Laplace": ("gaussian", {"prior": bl.Laplace(0, 0.2)}, wider(bl.Laplace, "b")),
    "Truncated": (
        "gaussian",
        {"prior": bl.Truncated(bl.Normal(0, 0.2), lower=-1)},
        together(times(bl.Normal, "rho", 1.2), times(bl.Normal, "gradient", 1.2)),
    ),
    "own": ("gaussian", {"prior": ElasticNet(0, 20)}, times(bl.Prior, "gradient", 1.2)),
    "Exponential": ("gaussian", {"sigma": bl.Exponential(3)}, wider(bl.Exponential, "lam")),
    "HalfNormal": ("gaussian", {"sigma": bl.HalfNormal(1)}, wider(bl.HalfNormal, "sigma")),
    "HalfCauchy": ("gaussian", {"sigma": bl.HalfCauchy(1)}, wider(bl.HalfCauchy, "beta")),
    "HalfStudentT": ("gaussian", {"sigma": bl.HalfStudentT(3)}, wider(bl.HalfStudentT, "sigma")),
    "nu": ("student", {}, wider(Gamma, "beta")),
    "alpha": ("negative binomial", {}, wider(InverseRootExponential, "lam")),
}


@pytest.mark.slow_for(r"^(?!Normal).*groups")
@WITH_AND_WITHOUT
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.slow
def test_each_prior(monkeypatch, prior, groups):
    family, options, fault = PRIORS[prior]
    assert not failures(checked(build(family, groups, **options)))
    fault(monkeypatch)
    assert failures(checked(build(family, groups, **options)))


def _exponents(monkeypatch):
    real = GroupTerm.exponents.func
    monkeypatch.setattr(GroupTerm, "exponents", property(lambda t: (real(t)[0], real(t)[1] + 0.5)))


def _uncentring(monkeypatch):
    real = GroupTerm.uncentring.func
    wrong = property(lambda term: real(replace(term, centre=1.05 * term.centre)))
    monkeypatch.setattr(GroupTerm, "uncentring", wrong)


OF_GROUPS = {
    "sd": wider(bl.HalfNormal, "sigma"),
    "LKJ's Jacobian": _exponents,
    "no Jacobian": wrap(
        ScaleCoordinates, "log_prior", lambda real, c, psi, **_: real(c, psi, jacobian=False)
    ),
    "root": times(GroupTerm, "root", 1.05),
    "centre": _uncentring,
}


@pytest.mark.parametrize("fault", [None, *OF_GROUPS])
@pytest.mark.slow
def test_the_prior_of_a_groups_effects(monkeypatch, fault):
    if fault:
        OF_GROUPS[fault](monkeypatch)
    model = bl.linear("y ~ x + (1 + x + z | a)", ROWS, group_sd=bl.HalfNormal(0.5))
    assert bool(failures(checked(model))) == bool(fault)


def _log_det_of_k(monkeypatch):
    real = Markov.log_det.fget
    monkeypatch.setattr(Markov, "log_det", property(lambda own: 0.9 * real(own)))


def _even_gaps(monkeypatch):
    real = SeriesTerm.gaps.func
    monkeypatch.setattr(SeriesTerm, "gaps", property(lambda term: 1 + 0 * real(term)))


def _one_long_series(monkeypatch):
    real = SeriesTerm.gaps.func
    joined = property(lambda term: np.append(np.nan, np.nan_to_num(real(term)[1:], nan=1)))
    monkeypatch.setattr(SeriesTerm, "gaps", joined)


OF_CURVES = {
    "a smooth's part of eta": times(BasisRows, "times", 1.05),
    "a smooth's columns": times(BasisRows, "matrix", 1.05),
    "the corner's determinant": DETERMINANT,
    "the gaps": _even_gaps,
    "where a series starts": _one_long_series,
    "the determinant of K": _log_det_of_k,
    "the chain's elimination": times(ChainFactor, "forward", 0.95),
    "the chain's back substitution": times(ChainFactor, "backward", 0.9),
}


@pytest.mark.parametrize("fault", [None, *OF_CURVES])
@pytest.mark.slow_for(r"^(?!the corner)")
def test_smooths_and_series(monkeypatch, fault):
    if fault:
        OF_CURVES[fault](monkeypatch)
    fit = bl.linear("y ~ s(x) + ar1(t | g)", curves.ROWS).sample(400, seed=1)
    assert bool(failures(fit.check())) == bool(fault)


@pytest.mark.slow
def test_effects_on_the_wrong_output(monkeypatch):
    def swapped(real, problem, *args, **kwargs):
        latent = tuple(replace(term, output=0) for term in problem.latent)
        return real(replace(problem, latent=latent), *args, **kwargs)

    model = bl.linear("y ~ x", ROWS, sigma="~ (1 | a)")
    assert not failures(checked(model))
    wrap(Problem, "eta", swapped)(monkeypatch)
    assert LIKELIHOOD in failures(checked(model))


@pytest.mark.parametrize("groups", ["", " + (1 | a)"])
@pytest.mark.slow
def test_a_horseshoes_scales(monkeypatch, groups):
    fit = bl.linear(f"y ~ x + z + u{groups}", ROWS, prior=bl.Horseshoe(1)).sample(seed=1)
    assert not failures(fit.check())
    times(HorseshoeTerm, "sd", 1.1)(monkeypatch)
    assert LIKELIHOOD in failures(fit.check())


@dataclass(frozen=True)
class WrongShortcut(Poisson):
    """The cheap form of its likelihood, which a sampler takes, is not the whole one's."""

    def log_likelihood(self, y, eta):
        return Poisson().log_likelihood(y, eta)

    def log_likelihood_in_eta(self, y, eta):
        return super().log_likelihood_in_eta(y, eta + 0.1)


@pytest.mark.slow_for("groups")
@WITH_AND_WITHOUT
def test_the_likelihood_that_a_sampler_alone_takes(groups):
    fit = model_of(WrongShortcut(), f"count ~ x{groups}", ROWS).sample(seed=1, sampler="hmc")
    assert any(name.startswith("mean") for name in failures(fit.check()))


def _total_of_the_rows(monkeypatch):
    likelihood = likelihood_of(build("negative binomial", "")._problem)
    times(type(likelihood), "value", 1.02)(monkeypatch)


def _without_jacobian(real, posterior, theta, scales):
    return real(posterior, theta, scales) - np.log(scales["alpha"])


def _tilted(real, problem):
    return lambda scales: real(problem)(scales) - 2 * np.log(scales["alpha"])


# Each has the comparison that must catch it.
OF_THE_LOG_POSTERIOR = {
    "the total of the rows": (_total_of_the_rows, DENSITY),
    "the Jacobian": (wrap(LogPosterior, "log_prior", _without_jacobian), DENSITY),
    "the terms of each row": (
        times(Evaluation, "per_row_terms", 1.5),
        "90% quantile against importance sampling",
    ),
    "the terms of each response": (
        wrap(hmc_likelihood, "per_response_terms", _tilted),
        "10% quantile against importance sampling",
    ),
}


@pytest.mark.slow_for("each row")
@pytest.mark.parametrize("fault", [None, *OF_THE_LOG_POSTERIOR])
def test_the_log_posterior_of_a_fit_by_hmc(monkeypatch, fault):
    def failed():
        return failures(build("negative binomial", "").sample(seed=1, sampler="hmc").check())

    if fault is None:
        assert not failed()
        return
    plant, comparison = OF_THE_LOG_POSTERIOR[fault]
    plant(monkeypatch)
    assert comparison in failed()


def test_find_map_owes_nothing_to_the_familys_own_arithmetic(monkeypatch):
    sound = build("poisson", "").closed_form().coef
    for name in ("log_likelihood_in_eta", "derivatives"):
        wrap(Poisson, name, _off_a_little)(monkeypatch)
    model = build("poisson", "")
    assert (model.closed_form().coef - sound).abs().max() > 5e-4
    assert (model.find_map().coef - sound).abs().max() < 1e-7


def test_a_wrong_ridge(monkeypatch):
    wrap(joint_mode, "ridge", _ridge)(monkeypatch)
    monkeypatch.setattr(joint_mode, "polish", lambda problem, beta, sigma: beta)
    assert MAP in failures(checked(build("gaussian", "")))


@pytest.mark.parametrize("make", [bl.logistic, partial(bl.logistic, link="probit"), bl.ordinal])
def test_rows_on_which_pymc_rounds_are_unavailable_and_raise_no_alarm(make):
    rng = np.random.default_rng(0)
    x = np.append(rng.standard_normal(5000), 40)
    y = np.append(2 * x[:-1] + rng.logistic(size=5000) > 0, False).astype(int)
    check = checked(make(x, y))
    assert not failures(check)
    notes = check.table.query("comparison == @LIKELIHOOD")["note"]
    assert notes.str.contains("loses its digits").any()
    assert MAP in set(check.table.query("status == 'passed'")["comparison"])
