"""Programs written against a release keep working, and the fits that it saved keep opening."""

import json

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear.cli.parser import parser
from tests.promises import record

RELEASES = {path.parent: json.loads(path.read_text()) for path in record.HERE.glob("*/record.json")}
EACH_RELEASE = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
EACH_MODEL = pytest.mark.parametrize(
    ("folder", "name"),
    [(folder, name) for folder in RELEASES for name in record.MODELS if name in RELEASES[folder]],
    ids=lambda x: getattr(x, "name", x),
)
# Wrong results that CHANGELOG.md lists. The fits that were saved of these are held all the same.
CORRECTED = {("0.1.0", "products"), ("0.1.0", "dates"), ("0.2.0", "meta_analysis_alike")}
CORRECTED |= {("0.5.0", "flexible")}  # whose knots now follow the events
# Defaults that it lists: `groups` of means and effects was "include", and is now the population.
NEW_GROUPS = {"bayes_linear.Fit.means", "bayes_linear.Fit.effects", "effects"}
# Under a logarithm, a few levels leave the mean over new ones with no posterior mean or sd.
FEW_LEVELS = {"poisson_groups", "negative_binomial_groups", "poisson_smooth"}


# Laplace's mode is searched for to 10⁻⁴ sds, and those of 0.2.0 are up to 4·10⁻⁵ from the true one.
SEARCHED = {"logistic_groups", "poisson_groups", "negative_binomial_groups", "ordinal_groups"}
SEARCHED |= {"poisson_smooth", "series"}  # the last has ρ = 1, where rounding stops the search
OF_THE_MODE = {"mode", "parameters", "group effects"}


def assert_same(now, then, least=1e-9, searched=()):
    for question, answer in then.items():
        error = 1e-4 if question in searched else least
        for key, value in answer.items():
            if isinstance(value, float):
                value = pytest.approx(value, rel=1e-7, abs=error, nan_ok=True)
            assert now[question][key] == value, (question, key)


@EACH_RELEASE
def test_every_call_that_the_release_took_means_the_same(folder):
    now = record.signatures()
    for name, then in RELEASES[folder]["signatures"].items():
        assert name in now
        if name in NEW_GROUPS and then:
            then = [[*p[:2], "None"] if p[0] == "groups" else p for p in then]
        if then is not None:
            assert [p for p in now[name] if p in then] == then, name
            added = [p for p in now[name] if p not in then]
            assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name


@EACH_RELEASE
def test_every_flag_keeps_its_default_and_its_choices(folder):
    now = record.flags()
    for command, flags in RELEASES[folder]["flags"].items():
        for flag, (default, choices) in flags.items():
            changed = flag == "--groups" and command in NEW_GROUPS
            assert now[command][flag][0] == ("None" if changed else default)
            if flag != "--groups":
                assert set(choices) <= set(now[command][flag][1])
            else:  # which takes GROUP=CHOICE too, so it has a parser and no list
                words = ["fit.nc", "rows.csv", *["x"] * (command == "effects"), flag]
                choices = choices or ["include", "new", "exclude"]
                taken = [parser().parse_args([command, *words, x]).groups for x in choices]
                assert taken == choices


@EACH_MODEL
def test_priors_modes_and_exact_draws_are_the_releases(folder, name):
    then = RELEASES[folder][name]["model"]
    now = record.model_answers(record.MODELS[name](), then)
    # The two middle draws are equally far from their median, and the last bit decides how the
    # folded R-hat ranks them. Saved draws are the same to the last bit, so there it is compared.
    if "exact" in then:
        then = then | {"exact": {k: x for k, x in then["exact"].items() if "'r_hat'" not in k}}
    if (folder.name, name) in CORRECTED:
        assert now["priors"] != then["priors"]
    else:
        # The scales' search stops within 10⁻⁴ sds, so its last digits follow the order of its sums.
        assert_same(
            now,
            then,
            1e-7 if "group effects" in then else 1e-9,
            OF_THE_MODE if name in SEARCHED else (),
        )


@EACH_MODEL
@pytest.mark.slow_for(r"^0.3.0|^0.2.0-\w+_(groups|weights|alike)")
def test_a_fit_that_the_release_saved_answers_as_it_did(folder, name, tmp_path):
    fit, rows = bl.load(folder / f"{name}.nc"), record.TABLES.get(name, record.ROWS)
    fit.save(tmp_path / "again.nc")
    then = RELEASES[folder][name]["saved"]
    now = record.fit_answers(bl.load(tmp_path / "again.nc"), rows, then)
    for question in ("means, new", "predict, new") if name in FEW_LEVELS else ():
        absent = [key for key, x in now[question].items() if np.isnan(x)]
        assert absent and all(key.endswith(("'mean')", "'sd')")) for key in absent)
        then = then | {question: then[question] | dict.fromkeys(absent, np.nan)}
    assert_same(now, then, searched=["mode"] * (name in SEARCHED))
