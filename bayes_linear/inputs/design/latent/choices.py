"""What `groups=` asks of each latent term."""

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
        """A dict names groups or series, and leaves the others at their `default`, or "include"."""
        if isinstance(groups, Choices):
            return groups
        if not isinstance(groups, Mapping):
            return Choices([_word(groups, averaged=averaged)] * len(latent))
        each = [
            (one.name, one.grouping.name) * bool(one.grouping.by or one.steps) for one in latent
        ]
        known = list(dict.fromkeys(name for names in each for name in names if name))
        for name, word in groups.items():
            if name not in known:
                raise InputError(
                    f"groups= names {name!r}, which is not a group of this model. "
                    f"It has {in_quotes(known) if known else 'none'}."
                )
            _word(word, averaged=averaged)
        pairs = zip(each, default or ["include"] * len(latent), strict=True)
        return Choices(next((groups[x] for x in names if x in groups), own) for names, own in pairs)

    def swapped(self, **words: str) -> "Choices":
        return Choices(words.get(word, word) for word in self)

    def columns(self, latent: Sequence[Encoder], *words: str) -> set[str]:
        """Those that name the levels of the terms that have one of these words."""
        pairs = zip(latent, self, strict=True)
        return {name for one, word in pairs if word in words for name in one.grouping.by}


def _word(given: object, *, averaged: bool) -> str:
    known = ("include", "new", "exclude", *["population"] * averaged)
    if not isinstance(given, str) or given not in known:
        raise InputError(
            f'groups must be "include", "new" or "exclude", not {given!r}; or a dict of those by '
            'group. means() and effects() also take "population".'
        )
    return given
