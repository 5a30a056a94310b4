"""What the names and cells of a table mean, decided a column at a time.

`cells` and `times` say what one cell looks like, and `summary` counts those looks in a column. From
the counts, `types` and `levels` decide what the column is, and `schema` records that. `numbers` and
`matching` then read any rows by the schema. `value_labels` is for a file's labelled codes.
"""
