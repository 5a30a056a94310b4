"""The user's names as labels. They may be long, and may hold what Matplotlib reads as a formula."""

import textwrap


def literal(text: object) -> str:
    """`text` escaped so that Matplotlib prints it as it is, and not "$x$" as a formula."""
    return str(text).replace("$", r"\$")


def label(text: object, width: int = 60, lines: int = 2) -> str:
    """`text` as a literal, on at most so many lines of `width` characters.

    A text that is too long loses its middle, since the names of levels often differ only at the
    end.
    """
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    room = width * lines
    if len(plain) > room:
        half = room // 2
        plain = f"{plain[: half - 1]}…{plain[-half:]}"
    wrapped = textwrap.wrap(plain, width)
    if len(wrapped) > lines:  # breaking between words wasted too much room
        wrapped = [plain[start : start + width] for start in range(0, len(plain), width)]
    return literal("\n".join(wrapped))


def percent(share: float) -> str:
    """0.9 as "90%"."""
    return f"{100 * share:g}%"
