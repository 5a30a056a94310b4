"""From a design's groupings and the user's `group_sd` to group-level terms."""

import difflib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.groups import Grouping
from bayes_linear.design.rows import Block, Rows
from bayes_linear.errors import InputError, in_quotes, listing, warn
from bayes_linear.families.base import Family
from bayes_linear.priors import Exponential, ScalePrior
from bayes_linear.priors.scales import require_scale
from bayes_linear.problem.defaults import Defaults
from bayes_linear.problem.moments import Moments
from bayes_linear.problem.stated import REST
from bayes_linear.problem.terms.group import GroupTerm


@dataclass(frozen=True, eq=False)
class Census:
    """What the rows hold of one grouping."""

    rows: Array
    checksum: float
    moments: Moments  # of the columns whose effects vary

    def merge(self, other: "Census") -> "Census":
        moments = self.moments.merge(other.moments)
        return Census(self.rows + other.rows, self.checksum + other.checksum, moments)


def census(rows: Rows, groupings: tuple[Grouping, ...], family: Family) -> list[Census]:
    sizes = [len(grouping.levels) for grouping in groupings]
    return rows.reduce(functools.partial(_count, sizes, family), _merge) if sizes else []


def _count(sizes: list[int], family: Family, block: Block) -> list[Census]:
    found = []
    for size, (codes, Z) in zip(sizes, block.groups, strict=True):
        pairing = np.arctan(block.y + Z.sum(axis=1)) * np.sin(codes + 1.0)
        counts = np.bincount(codes, block.weights, size)
        moments = Moments.of(replace(block, X=Z), family)
        found.append(Census(counts, float(block.weights @ pairing), moments))
    return found


def _merge(left: list[Census], right: list[Census]) -> list[Census]:
    return list(map(Census.merge, left, right))


def group_terms(defaults: Defaults, rows: Rows, group_sd: object) -> tuple[GroupTerm, ...]:
    groupings = defaults.design.groupings
    if group_sd is not None and not groupings:
        raise InputError("group_sd= is for group-level terms, such as (1 | g), and there are none.")
    if not defaults.family.takes_groups and (groupings or defaults.design.spec.terms.offsets):
        raise InputError(
            f"A {defaults.family.title} model takes no group-level terms and no offset. Make the "
            "group a factor, as in C(g), or fit a logistic model of one level against another."
        )
    stated = group_sd if isinstance(group_sd, Mapping) else {REST: group_sd}
    pairs = zip(groupings, census(rows, groupings, defaults.family), strict=True)
    terms = tuple(_term(defaults, grouping, counted, stated) for grouping, counted in pairs)
    keys = [key for t in terms for key in (t.name, *map(t.sd_name, range(len(t.columns))))]
    for key in stated.keys() - {REST, *keys}:
        near = difflib.get_close_matches(str(key), keys)
        hint = f"Did you mean {listing(near)}?" if near else f"It takes {listing(keys)}."
        raise InputError(f"group_sd= names {key!r}, which is no group and no sd. {hint}")
    for term, grouping in zip(terms, groupings, strict=True):
        _vet(defaults, term, grouping)
    return terms


def _term(
    defaults: Defaults, grouping: Grouping, counted: Census, stated: Mapping[object, object]
) -> GroupTerm:
    name, columns, moments = grouping.name, grouping.columns, counted.moments
    if len(grouping.levels) == 1:
        raise InputError(
            f"{name} has only one level, {in_quotes(grouping.labels)}, in the rows that are used, "
            "so nothing can vary by it. Remove its group-level term."
        )
    spread = np.where(np.equal(columns, "Intercept"), 1.0, moments.spreads(about_mean=True)[:-1])
    if not spread.all():
        constant = columns[int(spread.argmin())]
        raise InputError(f"{constant} is constant, so it has no slope to vary by {name}. Drop it.")
    typical = defaults.family.prior_scale(defaults.spread_about_mean) / spread
    centre = np.zeros(len(columns))
    term = GroupTerm(name, columns, grouping.blocks, centre, (), typical, counted.rows, 0.0)
    for span in term.spans:
        if defaults.centred and columns[span.start] == "Intercept":
            centre[span[1:]] = moments.mean[span[1:]]
    sds: list[float | ScalePrior] = []
    for j, size in enumerate(typical):
        given = stated.get(term.sd_name(j), stated.get(name, stated.get(REST)))
        sds.append(require_scale("group_sd", given) or Exponential(1 / size))
    return replace(term, sds=tuple(sds), checksum=counted.checksum)


def _vet(defaults: Defaults, term: GroupTerm, grouping: Grouping) -> None:
    family, design = defaults.family, defaults.design
    if "Intercept" not in term.columns:
        return
    noise_unknown = family.identity and not isinstance(
        family.parameters.get(family.unit or ""), float
    )
    if noise_unknown and term.columns.index("Intercept") in term.inferred and term.rows.max() <= 1:
        raise InputError(
            f"Each level of {term.name} has one row, so the spread between its levels and sigma "
            "cannot be told apart. Remove the group-level term. If the rows come with standard "
            'errors, name their column: sigma="se".'
        )
    for product in design.spec.terms.predictors:
        labelled = {f.column for f in product if f.name in design.factor_levels}
        if len(product) == len(grouping.by) and labelled == set(grouping.by):
            warn(
                f"{term.name} is both a fixed factor and a group. The factor leaves the groups' "
                "intercepts nothing to explain, so their sd rests on its prior. Keep only one."
            )


def with_more_rows(term: GroupTerm, added: Census) -> GroupTerm:
    rows = added.rows + np.pad(term.rows, (0, len(added.rows) - len(term.rows)))
    return replace(term, rows=rows, checksum=term.checksum + added.checksum)


def is_of(term: GroupTerm, counted: Census) -> bool:
    """Whether these are the rows that the term was made from."""
    if len(counted.rows) != len(term.rows) or not np.allclose(counted.rows, term.rows):
        return False
    return bool(abs(counted.checksum - term.checksum) < 1e-5 * np.sqrt(term.rows.sum()))
