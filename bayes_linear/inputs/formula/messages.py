"""The wording that errors about a formula share."""

from bayes_linear.errors import InputError

_LONGEST = 120  # characters of a formula that a message quotes


def shortened(text: str) -> str:
    """The text, cut to a length that suits a message."""
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def cannot_compute(name: str, reason: Exception | str) -> InputError:
    """The error for a term that is well written, but that these rows do not allow."""
    return InputError(f"Cannot compute {shortened(name)}: {str(reason).rstrip('.')}.")
