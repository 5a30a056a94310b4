"""The manual's examples run, its links lead somewhere, and its API page matches the code."""

import contextlib
import dataclasses
import inspect
import re
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear import sklearn

ROOT = Path(__file__).resolve().parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = [bl, bl.classifiers, bl.datasets, bl.metrics, bl.penalties, bl.plots, sklearn]
CLASSES = [bl.Model, bl.Fit, bl.Estimate]


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@cache
def run(page):
    """What the page's examples define."""
    text, namespace = read(page), {"__name__": "__main__"}
    blocks = [block for block in FENCED.finditer(text) if block[1] == "python"]
    assert len(blocks) == text.count("```py"), "a Python block is fenced so that it would not run"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block in blocks:
            # Padded, so that a traceback gives the line of the page.
            source = "\n" * text.count("\n", 0, block.start(2)) + block[2]
            exec(compile(source, str(page), "exec"), namespace)
    return SimpleNamespace(**namespace)


@PAGES
def test_examples_run(page):
    run(page)


def test_the_guides_studies_come_to_what_it_says():
    g = run(ROOT / "docs" / "guide.md")
    assert g.trial.table(exponentiate=True)["estimate"]["rx = Lev+5FU"] == pytest.approx(
        0.69, abs=0.01
    )
    assert g.vaccine.table(exponentiate=True)["estimate"].item() == pytest.approx(0.49, abs=0.01)
    assert len(g.patients) == 100 > g.visits.dropna()["id"].nunique()
    yes = g.survey["abortion"] == "Yes"
    for found, plain in [
        (g.costs.means(), g.people["med"].mean()),
        (
            g.opinion.means(over=g.cells, weights="weight"),
            np.average(yes, weights=g.survey["weight"]),
        ),
    ]:
        assert found["lower"].item() < plain < found["upper"].item()
    assert g.opinion.means(over=g.cells)["lower"].item() > yes.mean()  # as it is without weights
    calm, rough = g.crash.predict({"times": [8, 32]})["sd"]
    assert rough > 10 * calm
    assert g.ed50[["median", "lower", "upper"]].tolist() == pytest.approx([3.1, 2.8, 3.4], abs=0.06)


def test_users_pages_have_none_of_the_codes_own_words():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    own = re.compile(r"whiten|triangle|wide (problem|design)", re.IGNORECASE)
    assert [page.name for page in pages if own.search(read(page))] == ["architecture.md"]


@PAGES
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
    text = read(ROOT / "docs" / "api.md")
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
