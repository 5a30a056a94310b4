"""What the `help()` of several metrics has in common. `docstrings.py` puts it there."""

from bayes_linear.docstrings import arguments

SCORING = arguments("""
    y: Each row's true label, which is one of two.
    predicted: Labels like those of `y`; or True for the event; or scores, with `threshold`.
    scores: A number for each row that is higher for the event, such as its probability.
    threshold: For scores. A row is classed as the event if its score is at or above this.
    event: The label that counts as positive. By default it is 1, True, or the later in sorted
        or categorical order. Labels 1 and 2 need it.
    interval: The probability of the credible interval, which is under Jeffreys's prior.
""") | {"five_rows": ">>> y, scores = [0, 0, 1, 1, 1], [0.1, 0.6, 0.4, 0.8, 0.9]"}
