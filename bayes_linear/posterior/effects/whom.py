"""Whom an average is for: the population of a grouping's levels, unless the call names them.

With `(1 | school) + (1 | item)`, `means()` is over all the schools and items that there could be,
and `means(by="school")` is for each school that was seen, over all the items that there could be.
The population of a series is its stationary distribution, which is the long run.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from bayes_linear.errors import listing
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.design.scenarios import steps_of
from bayes_linear.posterior.fitted import FittedModel

_PHRASES = {
    "include": "the levels of {} that were seen",
    "population": "the population that the levels of {} come from",
    "new": "new levels of {}",
    "exclude": "a level of {} whose effects are 0",
}


def choices_for(
    fitted: FittedModel,
    groups: Groups | Choices | None,
    setting: Collection[str],
    by: Collection[str],
    table: Collection[str] | None,
) -> Choices:
    """What the user's `groups` says, and the default for each term that it does not speak of.

    The call is `setting` some columns, and averages `by` others. `table` has the columns of the
    rows in `over=`, or is None if there are no such rows to name levels.
    """
    design, problem = fitted.design, fitted.problem
    terms = {problem.latent[k].part: design.latent[problem.latent[k].part] for k in problem.grouped}
    asked = {*setting, *by}
    named = asked.union(table or ())
    included = {part for part, one in terms.items() if _keys(design, one) <= named}

    # A column that only chooses levels, and has chosen none yet, can mean nothing but the terms
    # that read it: `a` where there is only (1 | a:b), or `t` where there is only ar1(t | g).
    used = {name for part in included for name in _columns(terms[part])}
    idle = {name for name in asked - used if _only_chooses_levels(design, name)}
    for part, one in terms.items():
        if idle & _columns(one) and (table is None or _columns(one) <= named):
            included.add(part)

    # The rows of one class are of one school too, whether or not the formula says so.
    if table is None and problem.rows is not None:
        inner = [part for part in included if {*terms[part].grouping.by} & {*by}]
        outer = [part for part in terms.keys() - included if terms[part].grouping.by]
        included |= {b for a in inner for b in outer if _lies_within(problem.rows, a, b)}

    averaged = terms.keys() - included
    default = ["population" if k in averaged else "include" for k in range(len(design.latent))]
    return Choices.of(design.latent, {} if groups is None else groups, default, averaged=True)


def in_words(fitted: FittedModel, choices: Choices) -> str:
    """Which levels of the groups an answer is about, in a sentence."""
    problem, named = fitted.problem, defaultdict[str, dict[str, None]](dict)
    for term in (problem.latent[k] for k in problem.grouped):
        named[choices[term.part]][term.name] = None
    parts = [_PHRASES[word].format(listing(list(names))) for word, names in named.items()]
    return f"For {', and '.join(parts)}." * bool(parts)


def _keys(design: Design, term: Encoder) -> set[str]:
    """The columns that name its levels: its ids, or else its predictors, or a lone series' time."""
    by = {*term.grouping.by}
    return by.intersection(design.spec.terms.ids) or by or {*term.steps}


def _columns(term: Encoder) -> set[str]:
    return {*term.grouping.by, *term.steps}


def _only_chooses_levels(design: Design, name: str) -> bool:
    steps, smooth = steps_of(design, name)
    return not smooth and {*steps} <= {one.name for one in design.latent}


def _lies_within(rows: Rows, inner: int, outer: int) -> bool:
    """Whether each level of one latent term has all its rows in a single level of another."""
    pairs = np.empty(0, complex)
    for block in rows.blocks():
        pairs = np.union1d(pairs, block.latent[inner].units + 1j * block.latent[outer].units)
    return len(np.unique(pairs.real)) == len(pairs)
