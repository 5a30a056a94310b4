"""The quick form of `python -m benchmarks.coverage`."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_linear as bl
from benchmarks import coverage, truths
from benchmarks.coverage import COVERED, NAMED, QUESTIONS, ROWS

REPLICATIONS = 25

# Those that are quick to fit, and that a wrong default would take furthest from their range.
ALWAYS = (
    "linear: a small, noisy arm",
    "log response: exponential factors",
    "meta-analysis: skewed effects",
    "groups: heavy-tailed slopes",
    "smooth: the log of a skewed x",
)


def least(rate):
    """The share that a row whose true rate is this falls below once in a thousand runs."""
    return stats.binom.ppf(0.001, REPLICATIONS, rate) / REPLICATIONS


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ALWAYS)) for name in ROWS]
)
def test_no_row_is_far_below_its_range(name):
    """So few data sets show a gross fault alone. The full run holds each row to its range."""
    rates = coverage.trials(name, range(REPLICATIONS)).mean()
    if ROWS[name].remedy:
        assert rates["remedy"] >= least(NAMED)
    else:
        assert (rates.filter(QUESTIONS) >= least(COVERED[0])).all(), rates


def test_the_table_sees_intervals_that_are_too_narrow():
    row = replace(ROWS["linear: skewed noise"], model=coverage.call(bl.linear, sigma=0.2))
    found = pd.DataFrame(coverage.trial(row, np.random.default_rng(k)) for k in range(10))
    assert (coverage.shortfall(found.astype(float)) > 0.2).all()


def test_a_right_model_of_counts_covers_ninety_once_its_ends_count_in_part():
    class Right:
        def predict(self, rows):
            return pd.DataFrame({"lower": 0, "upper": 4}, rows.index)  # of a Poisson of mean 1.5

        def predict_draws(self, rows, seed):
            return pd.DataFrame(np.tile(values[:, None], len(rows)))

    values = stats.poisson(1.5).ppf(truths.SLICES)
    study = truths.Study(pd.DataFrame(), pd.DataFrame({"y": values}), np.mean)
    found = coverage.predictions(ROWS["hurdle: counts"], study, Right())
    assert found == pytest.approx(
        {"predict": 0.9, "with its ends": stats.poisson(1.5).cdf(4)}, 1e-3
    )


def test_the_generators_share_no_code_with_the_package():
    tree = ast.parse(Path(truths.__file__).read_text())
    imports = (ast.unparse(x) for x in ast.walk(tree) if isinstance(x, ast.Import | ast.ImportFrom))
    assert not re.search("bayes_linear|benchmarks", " ".join(imports))


def test_the_manual_has_every_row():
    page = (Path(__file__).parents[1] / "docs" / "calibration.md").read_text()
    assert [name for name in ROWS if f"| {name} |" not in page] == []
