"""Ways to draw from the same posterior, which rest on the closed forms and compile nothing.

`exact`, `collapsed`, `hmc` and `tall` each have a `DESCRIPTION`, a `refusal` and `sample`.
`posterior/sampling.py` chooses among them. The other files are parts that they share.
"""
