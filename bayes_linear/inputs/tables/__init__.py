"""From files and frames to typed columns.

    table = open_table("sales.csv", ["y", "g"])       # `opening`, `readers/` and `shape/`
    chunk = next(table.chunks(["y", "g"]))            # the cells as they arrived
    schema = survey(chunk).schema()                   # `columns/`: y is numbers, and g labels
    frame = schema.clean(chunk)                       # floats and categoricals

The same rules serve every source. Where a cell could mean two things, they give an error or a note,
and never a silent guess.
"""
