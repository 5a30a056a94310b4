"""Refusing work that cannot fit, before the memory is spent."""

from bayes_linear.errors import InputError


def require_memory(needed: float, what: str, advice: str) -> None:
    """An error that begins with `what`, if `needed` bytes are more than is free."""
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. {advice}"
        )
