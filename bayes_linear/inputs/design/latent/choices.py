"""What `groups=` asks of each latent term.

The user gives one word for all of them, or a dict by name, such as {"school": "new"}:

    include       a row has the effects of its own level
    new           it has those of a level that was never seen
    exclude       it has none
    population    it is averaged over all the levels that there could be
"""

from collections.abc import Mapping, Sequence

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.latent.encoder import Encoder

type Groups = str | Mapping[str, str]  # as the user writes it


class Choices(tuple[str, ...]):
    """A word for each of the design's latent terms, in their order. A smooth ignores its own."""

    __slots__ = ()

    @staticmethod
    def of(
        latent: Sequence[Encoder],
        groups: object,
        default: Sequence[str] = (),
        *,
        averaged: bool = False,
    ) -> "Choices":
        """From the user's `groups`. "population" is allowed only where the answer is `averaged`.

        A dict names groups or series, and leaves the others at their `default`, or "include".
        """
        if isinstance(groups, Choices):
            return groups
        if not isinstance(groups, Mapping):
            return Choices([_word(groups, averaged=averaged)] * len(latent))
        known = list(dict.fromkeys(name for encoder in latent for name in _names(encoder)))
        for name, word in groups.items():
            if name not in known:
                raise InputError(
                    f"groups= names {name!r}, which is not a group of this model. "
                    f"It has {in_quotes(known) if known else 'none'}."
                )
            _word(word, averaged=averaged)
        words = []
        for encoder, unnamed in zip(latent, default or ["include"] * len(latent), strict=True):
            given = [groups[name] for name in _names(encoder) if name in groups]
            words.append(given[0] if given else unnamed)
        return Choices(words)

    def swapped(self, **words: str) -> "Choices":
        """These choices with some words replaced, as by swapped(population="new")."""
        return Choices(words.get(word, word) for word in self)

    def columns(self, latent: Sequence[Encoder], *words: str) -> set[str]:
        """The columns that name the levels of the terms that have one of these words."""
        pairs = zip(latent, self, strict=True)
        return {name for encoder, word in pairs if word in words for name in encoder.grouping.by}


def _names(encoder: Encoder) -> list[str]:
    """What a dict may call a term: its own name, or its grouping's. A smooth has neither."""
    if encoder.grouping.by:
        return [encoder.name, encoder.grouping.name]
    return [encoder.name] if encoder.steps else []


def _word(given: object, *, averaged: bool) -> str:
    known = ["include", "new", "exclude"]
    if averaged:
        known.append("population")
    if not isinstance(given, str) or given not in known:
        raise InputError(
            f'groups must be "include", "new" or "exclude", not {given!r}; or a dict of those by '
            'group. means() and effects() also take "population".'
        )
    return given
