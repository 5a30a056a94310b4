"""From a design's groups, smooths and series, and the user's `group_sd`, to latent terms.

The design has an encoder for each, which makes its columns Z, and a block of rows has a part for
each encoder. An encoder gives one term for each output of η that its formula makes: so in a
multinomial model, (1 | g) gives one for every level but the reference.
"""

from __future__ import annotations

import difflib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.building.defaults import Defaults
from bayes_linear.model.building.stated import REST
from bayes_linear.model.families.base import Family
from bayes_linear.model.priors.scales import require_scale
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.group import GroupTerm
from bayes_linear.model.terms.latent import LatentTerm, Normals
from bayes_linear.model.terms.series import SeriesTerm
from bayes_linear.model.terms.smooth import PooledTerm, SmoothTerm

KINDS: dict[str, type[LatentTerm]] = {
    "|": GroupTerm,
    "s": SmoothTerm,
    "pooled s": PooledTerm,
    "ar1": SeriesTerm,
}
# Times √n, between two checksums of the same n rows. Shuffling the levels moves one by about √n.
_SAME_CHECKSUM = 1e-5


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """What the rows hold of one encoder's J levels."""

    rows: Array  # (J,): how many each level has, counted by their weights
    checksum: float  # of which rows have which level
    moments: Moments  # of the columns whose effects vary

    def merge(self, other: LevelCounts) -> LevelCounts:
        moments = self.moments.merge(other.moments)
        return LevelCounts(self.rows + other.rows, self.checksum + other.checksum, moments)

    def is_of(self, term: LatentTerm) -> bool:
        """Whether these are the rows that the term was made from."""
        if len(self.rows) != len(term.rows) or not np.allclose(self.rows, term.rows):
            return False
        return bool(abs(self.checksum - term.checksum) < _SAME_CHECKSUM * np.sqrt(term.rows.sum()))


def count_levels(rows: Rows, design: Design, family: Family) -> list[LevelCounts]:
    """For each encoder, in one pass."""
    if not design.latent:
        return []
    shapes = [(len(one.sites) or len(one.labels), len(one.columns)) for one in design.latent]
    return rows.reduce(functools.partial(_count_block, shapes, family), _merge)


def _count_block(shapes: list[tuple[int, int]], family: Family, block: Block) -> list[LevelCounts]:
    counts = []
    for (J, q), part in zip(shapes, block.latent, strict=True):
        Z = part.Z[:, :q]
        # A negative code is a row that has none of the levels.
        rows = np.bincount(part.codes % J, np.where(part.codes >= 0, block.weights, 0), J)
        # A bounded function of the row times one of its level, whose sum any new pairing changes.
        pairing = np.arctan(block.y + Z.sum(axis=1)) * np.sin(part.codes + 1.0)
        moments = Moments.of(replace(block, X=Z), family)
        counts.append(LevelCounts(rows, float(block.weights @ pairing), moments))
    return counts


def _merge(left: list[LevelCounts], right: list[LevelCounts]) -> list[LevelCounts]:
    return [a.merge(b) for a, b in zip(left, right, strict=True)]


def latent_terms(
    defaults: Mapping[str, Defaults], family: Family, rows: Rows, group_sd: object
) -> tuple[LatentTerm, ...]:
    """In the order of their outputs. `defaults` is by the name of each formula."""
    design = defaults[""].design
    if group_sd is not None and not design.latent:
        raise InputError(
            "group_sd= is for group-level terms, smooths and series, such as (1 | g), and there "
            "are none."
        )
    stated = group_sd if isinstance(group_sd, Mapping) else {REST: group_sd}
    terms: list[LatentTerm] = []
    for part, counts in enumerate(count_levels(rows, design, family)):
        of_formula = replace(defaults[design.latent[part].side], family=family)
        terms += [_with_priors(term, stated) for term in _terms(of_formula, part, counts)]
    _require_known_keys(stated, terms)
    one_for_each_encoder = {term.part: term for term in terms}
    for term in one_for_each_encoder.values():
        term.vet(design, family)
    return tuple(sorted(terms, key=lambda term: term.output))


def _terms(defaults: Defaults, part: int, counts: LevelCounts) -> Iterator[LatentTerm]:
    """One encoder's, with no priors yet."""
    encoder = defaults.design.latent[part]
    kind = KINDS[encoder.kind]
    spreads = kind.spreads(encoder, counts.moments)
    centre = (
        _centre(encoder, counts.moments) if defaults.centred else np.zeros(len(encoder.columns))
    )
    for place, output in enumerate(defaults.family.outputs):
        if output.side == encoder.side and output.slopes:
            yield kind(
                name=encoder.name,
                columns=encoder.columns,
                blocks=encoder.blocks,
                centre=centre,
                sds=(),
                typical=defaults.effect_size / spreads,
                rows=counts.rows,
                checksum=counts.checksum,
                part=part,
                output=place,
                prefix=output.prefix,
                sites=encoder.sites,
                least_rho=-1.0 if encoder.may_alternate else 0.0,
            )


def _centre(encoder: Encoder, moments: Moments) -> Array:
    """The means of the columns that are correlated with the intercept, and 0 for the others.

    Centring a slope that is independent of the intercept would change the model.
    """
    centre = np.zeros(len(encoder.columns))
    start = 0
    for size in encoder.blocks:
        if encoder.columns[start] == "Intercept":
            slopes = slice(start + 1, start + size)
            centre[slopes] = moments.mean[slopes]
        start += size
    return centre


def _with_priors(term: LatentTerm, stated: Mapping[object, object]) -> LatentTerm:
    """An sd takes what is stated for itself, or for its term, or for all; or else the default."""
    for_term = stated.get(term.name, stated.get(REST))
    sds = []
    for j, typical in enumerate(term.typical):
        given = require_scale("group_sd", stated.get(term.sd_name(j), for_term))
        sds.append(given or term.default_prior(typical))
    return replace(term, sds=tuple(sds))


def _require_known_keys(stated: Mapping[object, object], terms: list[LatentTerm]) -> None:
    known = []
    for term in terms:
        known += [term.name, *(term.sd_name(j) for j in range(len(term.sds)))]
    for key in stated:
        if key is not REST and key not in known:
            close = difflib.get_close_matches(str(key), known)
            hint = f"Did you mean {listing(close)}?" if close else f"It takes {listing(known)}."
            raise InputError(f"group_sd= names {key!r}, which is no group and no sd. {hint}")


def with_new_levels(
    terms: Sequence[LatentTerm],
    rows: Block,
    effects: Sequence[Array],
    psi: Callable[[int], Array],
    normals: Callable[[int], Normals],
) -> tuple[Block, list[Array]]:
    """Rows and effects, (J, q, S), that give η even where a row's level has no effects.

    `psi` gives S draws of a term's scales, and `normals` its source of standard normals. Both take
    the term's place, and are asked only for a term that has such a row.
    """
    parts = list(rows.latent)
    effects = list(effects)
    for k, term in enumerate(terms):
        part = rows.latent[term.part]
        if part.unseen(term.shape[0]).any():
            parts[term.part], effects[k] = term.completed(part, psi(k), effects[k], normals(k))
    return replace(rows, latent=tuple(parts)), effects
