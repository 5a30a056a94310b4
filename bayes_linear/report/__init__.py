"""A model and a fit in words: the printed model, and the HTML report.

    describe.py          the model and its priors, as they are printed and as the report has them
    verdicts.py          whether the results can be relied on
    estimates.py         the table that a paper would print
    findings.py          what each predictor does to the response
    turning_points.py    where a curve clearly rises and falls
    pictures.py          a plot as an image within the page
    page.py              gathers all those for `report.html.jinja`, which has the page's text

Only `describe.py` is imported with the package, so it alone must load no Matplotlib.
"""
