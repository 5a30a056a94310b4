"""Records that no formula of today would give still describe the model that was fitted."""

import numpy as np
import pandas as pd
import pytest

from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.formula.formula import parse, side_terms
from bayes_linear.inputs.support import REAL
from bayes_linear.storage.design import design_from, design_record
from bayes_linear.storage.migrations import FORMAT_VERSION, upgrade


@pytest.mark.parametrize(
    ("saved", "groupings"),
    [
        ("k %in% g", "g g:k"),
        ("k%in%g%in%h", "h h:g h:g:k"),
        ("a + k %in% g:h", "a g:h g:h:k"),
        ("a * b %in% g", "g g:a g:b g:a:b"),
        ("(a + b) %in% (g + h)", "g h g:h:a g:h:b"),
        ("(k %in% g) / a", "g g:k g:k:a"),
        ("`k %in% g`", "k%in%g"),
    ],
)
def test_a_saved_in_after_a_bar_keeps_its_outer_term(saved, groupings):
    right = f"~ z %in% x + (1 | {saved})"
    record = {"formula": f"y {right}", "sides": {"log_sigma": right}}
    upgrade(FORMAT_VERSION, {}, record)
    main = parse(record["formula"]).expand((), intercept=True)
    for terms in (main, side_terms(record["sides"]["log_sigma"])):
        assert [":".join(by).replace(" ", "") for by in terms.groupings] == groupings.split()
        assert [[factor.name for factor in term] for term in terms.predictors[1:]] == [
            ["x"],
            ["x", "z"],
        ]


def test_the_levels_of_a_smooth_in_format_3_get_no_heights():
    data = pd.DataFrame({"x": np.arange(30.0), "g": list("abc") * 10, "y": np.cos(range(30))})
    design, _ = prepare("y ~ s(x, by=g, k=4)", data)
    lines = ("s(x):g[a]", "s(x):g[b]", "s(x):g[c]")
    assert design.names == ("Intercept", "g[T.b]", "g[T.c]", *lines)

    record = design_record(design) | {"terms": ["Intercept", *lines]}
    del record["state"]["~s(x):g levels"]
    upgrade(3, {"groups": [], "family": {"name": "linear"}}, record)
    loaded = design_from(record, REAL)
    assert loaded.names == ("Intercept", *lines)
    assert design_from(design_record(loaded), REAL).names == loaded.names
