"""Refusing work that cannot fit, before the memory is spent."""

from collections.abc import Sequence

from bayes_linear.errors import InputError


def require_memory(needed: float, what: str, advice: str) -> None:
    """An error that begins with `what`, if `needed` bytes are more than is free."""
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. {advice}"
        )


def require_room_for_effects(
    shapes: Sequence[tuple[int, int]], *, copies: int = 17, draws: float = 0
) -> None:
    """Each latent term has J levels of q effects, and so J blocks of q × q cross-products.

    `copies` is how many floats are held at once for each of those, as measured; the default is that
    of the closed form and of NUTS. `draws` is the bytes that the draws of one effect take.
    """
    effects = sum(J * q for J, q in shapes)
    require_memory(
        8 * copies * sum(J * q**2 for J, q in shapes) + draws * effects,
        f"A model of {effects:,} group effects{', with their draws,' * bool(draws)}",
        f"{'Take fewer draws, or let' if draws else 'Let'} fewer columns vary by level.",
    )
