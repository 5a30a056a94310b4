"""From a design's encoders and the user's `group_sd` to latent terms."""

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


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """What the rows hold of one encoder's levels."""

    rows: Array
    checksum: float
    moments: Moments  # of the columns whose effects vary

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        moments = self.moments.merge(other.moments)
        return LevelCounts(self.rows + other.rows, self.checksum + other.checksum, moments)

    def is_of(self, term: LatentTerm) -> bool:
        """Whether these are the rows that the term was made from."""
        if len(self.rows) != len(term.rows) or not np.allclose(self.rows, term.rows):
            return False
        return bool(abs(self.checksum - term.checksum) < 1e-5 * np.sqrt(term.rows.sum()))


def count_levels(rows: Rows, design: Design, family: Family) -> list[LevelCounts]:
    shapes = [(len(one.sites) or len(one.labels), len(one.columns)) for one in design.latent]
    return rows.reduce(functools.partial(_count, shapes, family), _merge) if shapes else []


def _count(shapes: list[tuple[int, int]], family: Family, block: Block) -> list[LevelCounts]:
    found = []
    for (J, q), part in zip(shapes, block.latent, strict=True):
        pairing = np.arctan(block.y + part.Z[:, :q].sum(axis=1)) * np.sin(part.codes + 1.0)
        counts = np.bincount(part.codes % J, block.weights * (part.codes >= 0), J)
        moments = Moments.of(replace(block, X=part.Z[:, :q]), family)
        found.append(LevelCounts(counts, float(block.weights @ pairing), moments))
    return found


def _merge(left: list[LevelCounts], right: list[LevelCounts]) -> list[LevelCounts]:
    return list(map(LevelCounts.merge, left, right))


def latent_terms(
    defaults: Mapping[str, Defaults], family: Family, rows: Rows, group_sd: object
) -> tuple[LatentTerm, ...]:
    """One for each encoder, and each output that its formula makes."""
    design = defaults[""].design
    if group_sd is not None and not design.latent:
        raise InputError(
            "group_sd= is for group-level terms, smooths and series, such as (1 | g), and there "
            "are none."
        )
    stated = group_sd if isinstance(group_sd, Mapping) else {REST: group_sd}
    terms: list[LatentTerm] = []
    for part, counted in enumerate(count_levels(rows, design, family)):
        own = replace(defaults[design.latent[part].side], family=family)
        terms += (_with_priors(term, stated) for term in _terms(own, part, counted))
    keys = [key for t in terms for key in (t.name, *map(t.sd_name, range(len(t.sds))))]
    for key in stated.keys() - {REST, *keys}:
        near = difflib.get_close_matches(str(key), keys)
        hint = f"Did you mean {listing(near)}?" if near else f"It takes {listing(keys)}."
        raise InputError(f"group_sd= names {key!r}, which is no group and no sd. {hint}")
    for term in {term.part: term for term in terms}.values():
        term.vet(design, family)
    return tuple(sorted(terms, key=lambda term: term.output))


def _terms(defaults: Defaults, part: int, counted: LevelCounts) -> Iterator[LatentTerm]:
    encoder: Encoder = defaults.design.latent[part]
    kind, centre, start = KINDS[encoder.kind], np.zeros(len(encoder.columns)), 0
    spreads = kind.spreads(encoder, counted.moments)
    for size in encoder.blocks:
        slopes = slice(start + 1, start + size)
        if defaults.centred and encoder.columns[start] == "Intercept":
            centre[slopes] = counted.moments.mean[slopes]
        start += size
    for place, output in enumerate(defaults.family.outputs):
        if output.side == encoder.side and output.slopes:
            yield kind(
                name=encoder.name,
                columns=encoder.columns,
                blocks=encoder.blocks,
                centre=centre,
                sds=(),
                typical=defaults.effect_size / spreads,
                rows=counted.rows,
                checksum=counted.checksum,
                part=part,
                output=place,
                prefix=output.prefix,
                sites=encoder.sites,
                least_rho=-1.0 if encoder.may_alternate else 0.0,
            )


def _with_priors(term: LatentTerm, stated: Mapping[object, object]) -> LatentTerm:
    sds = []
    for j, size in enumerate(term.typical):
        given = stated.get(term.sd_name(j), stated.get(term.name, stated.get(REST)))
        sds.append(require_scale("group_sd", given) or term.default_prior(size))
    return replace(term, sds=tuple(sds))


def with_new_levels(
    terms: Sequence[LatentTerm],
    rows: Block,
    effects: Sequence[Array],
    psi: Callable[[int], Array],
    normals: Callable[[int], Normals],
) -> tuple[Block, list[Array]]:
    """Rows and effects, (J, q, S), that give η even where a row's level has no effects.

    `psi` and `normals` are by a term's place, and are asked only for a term that has such a row.
    """
    parts, effects = list(rows.latent), list(effects)
    for k, term in enumerate(terms):
        if (part := rows.latent[term.part]).unseen(term.shape[0]).any():
            parts[term.part], effects[k] = term.completed(part, psi(k), effects[k], normals(k))
    return replace(rows, latent=tuple(parts)), effects
