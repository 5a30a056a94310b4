"""The manual's examples print what it shows, its links lead somewhere, and its API page is true.

A `text` block that directly follows an example is its output. To write a page's outputs afresh:

    python -m tests.test_docs docs/guide.md
"""

import contextlib
import dataclasses
import inspect
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear import cli, sklearn
from bayes_linear.plots.kinds import KINDS

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
MANUAL = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BESIDE_THE_CODE = [
    *sorted((ROOT / "bayes_linear").rglob("README.md")),
    ROOT / "benchmarks" / "README.md",
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<source>.*?)^```$(?:\n\n```text\n(?P<shown>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")
MODULES = [bl, bl.classifiers, bl.datasets, bl.metrics, bl.penalties, bl.plots, sklearn]
CLASSES = [bl.Model, bl.Fit, bl.Estimate]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def output_of(example, page, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if example["language"] == "python":
            # Padded, so that a traceback gives the line of the page.
            padding = "\n" * example.string.count("\n", 0, example.start("source"))
            exec(compile(padding + example["source"], str(page), "exec"), names)
        else:
            for arguments in re.findall(r"^bayes-linear (.*)", example["source"], re.MULTILINE):
                assert cli.main(shlex.split(arguments)) == 0
    return printed.getvalue()


@cache
def run(page):
    """The names that the page's examples define, and each example with what it printed."""
    text, names = read(page), {"__name__": "__main__"}
    examples = list(EXAMPLE.finditer(text))
    in_python = [example for example in examples if example["language"] == "python"]
    assert len(in_python) == text.count("```py"), "a block is fenced so that it would not run"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, COLUMNS="100"),
        pd.option_context("display.width", 100, "display.max_columns", 20),
    ):
        shutil.copytree(ROOT / "data", "data")
        outputs = [(example, output_of(example, page, names)) for example in examples]
    return SimpleNamespace(**names), outputs


def value(number):
    return float(number.replace(",", ""))


def tolerance(number, name, row):
    """How far another machine's draws may move a number, which is in the column or line `name`.

    A seed does not fix the draws across machines. With 1,000 effective draws, two runs' 5%
    quantiles differ with an sd of 3% of the 90% interval's width, their sds with one of 3%, and
    their probabilities with one of at most 0.02. Most fits have three times as many.
    """
    if name.startswith(("ess_", "mcse_")):
        return np.inf  # a fit warns if they are poor, and a warning fails the test
    if not name and "." not in number:
        return 0  # a count, or part of a label
    last_digit = 10.0 ** Decimal(number.replace(",", "")).as_tuple().exponent
    if name in ("mean", "median", "estimate", "lower", "upper") and {"lower", "upper"} <= set(row):
        return last_digit + (row["upper"] - row["lower"]) / 8
    if name.startswith("prob"):
        return last_digit + 0.04
    return last_digit + abs(value(number)) * (0.15 if name == "sd" else 0.05)


def differences(shown, printed):
    """The lines that differ in a word, or in a number by more than its tolerance."""
    shown, printed = shown.strip("\n").splitlines(), printed.strip("\n").splitlines()
    if len(shown) != len(printed):
        return printed
    wrong, columns = [], {}
    for ours, theirs in zip(shown, printed, strict=True):
        if re.search(r"\b(lower +upper|probability)\b", ours):
            # A table's numbers end where their columns' names do.
            columns = {word.end(): word[0] for word in re.finditer(r"\S+", ours)}
        cells = [(x[0], columns.get(x.end(), "")) for x in NUMBER.finditer(ours)]
        row = {name: value(number) for number, name in cells}
        same = NUMBER.sub("0", ours).split() == NUMBER.sub("0", theirs).split() and all(
            abs(value(found) - value(number)) <= tolerance(number, name, row)
            for (number, name), found in zip(cells, NUMBER.findall(theirs), strict=True)
        )
        if not same:
            wrong.append(f"{ours!r} is now {theirs!r}")
    return wrong


@each_of(MANUAL)
def test_examples_print_what_is_shown(page):
    for example, printed in run(page)[1]:
        if example["language"] == "python" or example["shown"]:
            assert not differences(example["shown"] or "", printed)


TABLE = """\
442 rows
       mean    sd  lower  upper  ess_bulk  prob_positive
x = 2  1.00  0.50   0.20   1.80     3,309           0.97
"""


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("1.00", "1.10", False),
        ("0.20", "0.09", False),
        ("3,309", "987", False),
        ("0.97", "0.95", False),
        ("1.00", "1.30", True),
        ("1.80", "-1.80", True),
        ("0.50", "0.60", True),
        ("0.97", "0.90", True),
        ("1.00", "NaN", True),
        ("442", "441", True),
        ("x = 2", "x = 3", True),
        ("rows", "people", True),
        ("442 rows\n", "", True),
    ],
)
def test_an_output_may_differ_by_monte_carlo_error_alone(old, new, differs):
    assert bool(differences(TABLE, TABLE.replace(old, new))) == differs


def test_the_first_examples_are_sampled_by_pymc():
    readme, _ = run(ROOT / "README.md")
    assert readme.fit.sampler == readme.switching.sampler == "nuts"


def test_the_guides_studies_take_ten_lines_or_fewer():
    studies = read(DOCS / "guide.md").split("\n## Six studies\n")[1].split("\n## ")[0]
    lengths = [example["source"].count("\n") for example in EXAMPLE.finditer(studies)]
    assert len(lengths) == 6 and max(lengths) <= 10


def test_averages_come_to_those_of_the_data():
    recipes, models = (run(DOCS / name)[0] for name in ("recipes.md", "models.md"))
    yes, cells = recipes.voters["abortion"] == "Yes", recipes.cells
    for found, plain in [
        (models.costs.means(), models.people["med"].mean()),
        (
            recipes.opinion.means(over=cells, weights="weight"),
            np.average(yes, weights=recipes.voters["weight"]),
        ),
    ]:
        assert found["lower"].item() < plain < found["upper"].item()
    assert recipes.opinion.means(over=cells)["lower"].item() > yes.mean()  # as without weights


def test_the_unstructured_covariance_is_that_of_gls():
    """R: nlme::gls with corSymm and varIdent over the visits, by REML."""
    theirs = [1.2004, 0.5995, 3.9589, -1.1322, -1.8388, -2.9580, -0.4556, -1.3474, -2.9042]
    recipes, _ = run(DOCS / "recipes.md")
    flat = dict.fromkeys(["prior", "intercept", "group_sd"], bl.Flat())
    model = bl.linear(recipes.repeated, recipes.visits, sigma=1, missing="drop", **flat)
    assert model.closed_form().coef.tolist() == pytest.approx(theirs, abs=1e-3)


def test_users_pages_have_none_of_the_codes_own_words():
    own = re.compile(r"whiten|triangle|wide (problem|design)", re.IGNORECASE)
    assert [page.name for page in MANUAL if own.search(read(page))] == ["architecture.md"]


def test_the_plots_page_has_every_kind():
    assert [kind for kind in KINDS if f'`"{kind}"`' not in read(DOCS / "plots.md")] == []


@each_of([*MANUAL, *BESIDE_THE_CODE, ROOT / "CHANGELOG.md"])
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
            broken.append(link)
    assert not broken


def listed(owner):
    """What the API page writes as code: in a class's own section, or anywhere for a module."""
    text = read(DOCS / "api.md")
    if owner in CLASSES:
        text = text.split(f"\n## {owner.__name__}\n")[1].split("\n## ")[0]
    if owner is bl.datasets:
        return re.findall(r"`datasets\.([^`]+)`", text)
    return re.findall(r"`([^`]+)`", text)


def public(owner):
    if owner in MODULES:
        return owner.__all__
    names = [*dir(owner), *(field.name for field in dataclasses.fields(owner))]
    return [name for name in names if not name.startswith("_")]


def signature(written):
    """The signature that `name(a, *, b=1)` spells."""
    return inspect.signature(eval(f"lambda {written.partition('(')[2].removesuffix(')')}: None"))


def shape(signature):
    return [(p.name, p.kind, p.default) for p in signature.parameters.values() if p.name != "self"]


@pytest.mark.parametrize("owner", MODULES + CLASSES, ids=lambda owner: owner.__name__)
def test_the_api_page_has_every_public_name(owner):
    written = {re.match(r"(?:bl\.)?(\w*)", code)[1] for code in listed(owner)}
    modules = {module.__name__.rpartition(".")[2] for module in MODULES}
    assert not set(public(owner)) - written - modules


@pytest.mark.parametrize("owner", MODULES + CLASSES, ids=lambda owner: owner.__name__)
def test_the_api_page_has_the_real_signatures(owner):
    calls = [(match[1], code) for code in listed(owner) if (match := re.match(r"(\w+)\(", code))]
    calls = [(name, code) for name, code in calls if name in public(owner)]
    assert calls
    for name, code in calls:
        assert shape(signature(code)) == shape(inspect.signature(getattr(owner, name))), code


def rewrite_outputs(page):
    """An example that prints gets an output, but a command only if it has one already."""
    text = read(page)
    for example, printed in reversed(run(page)[1]):
        if example["language"] == "python" or example["shown"] is not None:
            lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
            block = f"\n\n```text\n{lines}```" if lines else ""
            text = f"{text[: example.end('source')]}```{block}{text[example.end() :]}"
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        rewrite_outputs(Path(path).resolve())
