"""Every public `help()` gives each argument and an example, and the examples run."""

import dataclasses
import doctest
import inspect
import re
import subprocess
import sys
from functools import cached_property
from types import FunctionType, MethodType

import pytest

import bayes_linear as bl
from bayes_linear import sklearn
from bayes_linear.docstrings import arguments, help_from
from bayes_linear.plots.kinds import KINDS
from bayes_linear.posterior.sampling import quickest

MODULES = [bl, bl.classifiers, bl.datasets, bl.metrics, bl.penalties, bl.plots, sklearn]
RESULTS = [bl.Model, bl.Fit, bl.Estimate, bl.metrics.Rate, bl.metrics.Threshold]  # users make none
DECIMAL = re.compile(r"-?\d+\.\d*")


def members(cls):
    """What users may call or read. The methods of a prior or a noise are for the solvers."""
    if cls is bl.Prior:
        return [cls.rho]
    if cls not in RESULTS and not hasattr(cls, "fit"):
        return []
    return [member for name, member in inspect.getmembers(cls) if not name.startswith("_")]


def public():
    """By name. A method that several classes inherit is there once."""
    named = [getattr(module, name) for module in MODULES for name in module.__all__]
    named += [member for cls in named if inspect.isclass(cls) for member in members(cls)]
    written = [x for x in named if isinstance(x, type | FunctionType | MethodType)]
    ours = [x for x in written if x.__module__.startswith("bayes_linear")]
    return {x.__qualname__ if x is not bl.datasets.load else "datasets.load": x for x in ours}


PUBLIC = public()
EACH = pytest.mark.parametrize("name", PUBLIC)


def entries(documented, heading):
    """The names that are described under a heading such as "Args"."""
    section = inspect.getdoc(documented).partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    return re.findall(r"^    \**(\w+): \S", section, re.MULTILINE)


@EACH
def test_help_gives_each_argument_in_order(name):
    documented = PUBLIC[name]
    if documented in RESULTS:
        fields = [field.name for field in dataclasses.fields(documented)]
        assert entries(documented, "Attributes") == [x for x in fields if not x.startswith("_")]
    elif documented not in (bl.InputError, bl.FitWarning):
        parameters = inspect.signature(documented).parameters
        assert entries(documented, "Args") == [x for x in parameters if x != "self"]


@EACH
def test_help_has_an_example_and_no_passage_left_unfilled(name):
    text = inspect.cleandoc(PUBLIC[name].__doc__)  # its own, where `getdoc` would take a parent's
    assert "\nExample:\n    >>> " in text
    assert not re.search(r"\$\w", text)


@pytest.mark.parametrize("cls", RESULTS)
def test_each_property_says_what_it_is(cls):
    assert all(x.__doc__ for x in members(cls) if isinstance(x, property | cached_property))


def test_help_lists_every_kind_of_plot_and_every_data_set():
    assert [kind for kind in KINDS if f'"{kind}"' not in bl.Fit.plot.__doc__] == []
    assert [name for name in bl.datasets.NAMES if f'"{name}"' not in bl.datasets.load.__doc__] == []


class Roughly(doctest.OutputChecker):
    """Draws differ by sampler and machine, so a decimal may be off by 5% and a last digit."""

    def check_output(self, want, got, optionflags):
        if DECIMAL.sub("#", want).split() != DECIMAL.sub("#", got).split():
            return False
        for shown, found in zip(DECIMAL.findall(want), DECIMAL.findall(got), strict=True):
            last_digit = 10.0 ** -len(shown.partition(".")[2])
            if abs(float(found) - float(shown)) > 0.05 * abs(float(shown)) + last_digit:
                return False
        return True


def run_example(name):
    """With only `bl` defined, as when it is pasted into a session."""
    text, defined = inspect.getdoc(PUBLIC[name]), {"bl": bl, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(text, defined, name, None, 0)
    report = []
    doctest.DocTestRunner(Roughly(), verbose=False).run(example, out=report.append)
    assert not report, "".join(report)


@pytest.fixture(scope="module")
def fits():
    return {}


@EACH
@pytest.mark.slow_for(r"\.(check|find_map|imputations|report|to_arviz|to_pymc)$")
def test_example_prints_what_it_shows(name, fits, monkeypatch, tmp_path):
    """NUTS would compile, so another sampler stands in. Equal models share one fit."""
    sample = bl.Model.sample

    def sample_quickly(model, *args, **options):
        if model._design.spec.missing != "impute":  # which has a sampler of its own
            options.setdefault("sampler", quickest(model._problem))
        if (key := repr((model, args, options))) not in fits:
            fits[key] = sample(model, *args, **options)
        return fits[key]

    monkeypatch.setattr(bl.Model, "sample", sample_quickly)
    monkeypatch.chdir(tmp_path)
    run_example(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "logistic", "Model.sample", "decision_boundary"])
def test_example_prints_the_same_under_nuts(name):
    run_example(name)


def test_passages_take_the_place_and_the_indentation_of_their_names():
    passages = arguments("""
        a: One line.
        b: Two
            lines.
    """)

    def function():
        pass

    function.__doc__ = "It costs $5.\n  $b $a\n  c: Its own."
    assert help_from(passages)(function) is function
    assert function.__doc__ == "It costs $5.\n  b: Two\n      lines.\n  a: One line.\n  c: Its own."


def test_passages_need_no_docstrings():
    """`python -OO` strips them. Only this module is run so, since all others would recompile."""
    code = inspect.getsource(inspect.getmodule(help_from))
    code += '@help_from({})\nclass A:\n "$a"\n def f(self): "$b"'
    subprocess.run([sys.executable, "-I", "-S", "-OO", "-c", code], check=True)
