"""The target population of an average: all the levels that there could be, unless some are named.

With `(1 | school) + (1 | item)`, `means()` is over all the schools and items that there could be,
and `means(by="school")` is for each school that was seen, over all the items that there could be.
The population of a series is its stationary distribution, which is the long run.

So by default a term's effects are integrated out. They are included where

1. the call names the term's levels, by setting their columns, averaging by them or giving a table
   that has them;
2. the call asks about a column that can mean nothing but that term; or
3. the call is by the levels of another term, which lie within this one's.

A term is known here by its `part`, which is its place among the design's latent terms.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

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
    "exclude": "a typical {}",
}
# A series that is included goes without saying.
_PHRASES_OF_SERIES = {
    "population": "the long run",
    "new": "a new series",
    "exclude": "a typical time",
}


def choices_for(
    fitted: FittedModel,
    groups: Groups | Choices | None,
    set_columns: Collection[str],
    by: Collection[str],
    table_columns: Collection[str] | None,
) -> Choices:
    """What the user's `groups` says, and the default for each term that it does not speak of.

    The call sets some columns, and averages `by` others. `table_columns` are those of the rows in
    `over=`, or None if there are no such rows to name levels.
    """
    design = fitted.design
    problem = fitted.problem
    parts = [problem.latent[k].part for k in problem.grouped]
    terms = {part: design.latent[part] for part in parts}
    asked = {*set_columns, *by}
    named = asked.union(table_columns or ())

    # 1. The levels are named.
    included = {part for part, term in terms.items() if _naming_columns(design, term) <= named}

    # 2. Such a column is `a` where there is only (1 | a:b), or `t` where there is only ar1(t | g).
    used = {name for part in included for name in _columns(terms[part])}
    unused = {name for name in asked - used if _only_chooses_levels(design, name)}
    for part, term in terms.items():
        rows_have_its_columns = table_columns is None or _columns(term) <= named
        if unused & _columns(term) and rows_have_its_columns:
            included.add(part)

    # 3. The rows of one class are of one school too, whether or not the formula says so.
    if table_columns is None and problem.rows is not None:
        inner = [part for part in included if set(terms[part].grouping.by) & set(by)]
        outer = [part for part in terms.keys() - included if terms[part].grouping.by]
        included |= {b for a in inner for b in outer if _lies_within(problem.rows, a, b)}

    integrated = terms.keys() - included
    default = ["population" if k in integrated else "include" for k in range(len(design.latent))]
    return Choices.of(design.latent, {} if groups is None else groups, default, averaged=True)


def in_words(fitted: FittedModel, choices: Choices) -> str:
    """Which levels of the groups an answer is about, in a sentence, if the model has any."""
    names_by_choice = defaultdict[str, list[str]](list)
    of_series = set()
    for k in fitted.problem.grouped:
        term = fitted.problem.latent[k]
        choice = choices[term.part]
        if term.linked:
            of_series.add(choice)
        elif term.name not in names_by_choice[choice]:
            names_by_choice[choice].append(term.name)
    phrases = [_PHRASES[word].format(" and ".join(x)) for word, x in names_by_choice.items()]
    phrases += [phrase for word, phrase in _PHRASES_OF_SERIES.items() if word in of_series]
    return f"For {', and '.join(phrases)}." if phrases else ""


def _naming_columns(design: Design, term: Encoder) -> set[str]:
    """The columns that name its levels: its ids, or else its predictors, or a lone series' time."""
    grouping = set(term.grouping.by)
    return grouping.intersection(design.spec.terms.ids) or grouping or set(term.steps)


def _columns(term: Encoder) -> set[str]:
    """All that decide a row's level: those of its grouping, and a series' time."""
    return {*term.grouping.by, *term.steps}


def _only_chooses_levels(design: Design, name: str) -> bool:
    """Whether the column acts on the response through no slope and no ordinary factor."""
    stepping, is_smooth = steps_of(design, name)
    return not is_smooth and set(stepping) <= {term.name for term in design.latent}


def _lies_within(rows: Rows, inner: int, outer: int) -> bool:
    """Whether each level of one latent term has all its rows in a single level of another."""
    pairs = np.empty(0, complex)  # inner + i·outer, since NumPy finds distinct numbers fastest
    for block in rows.blocks():
        pairs = np.union1d(pairs, block.latent[inner].units + 1j * block.latent[outer].units)
    return len(np.unique(pairs.real)) == len(pairs)
