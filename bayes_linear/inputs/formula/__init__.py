"""From the text of a formula to the names and meaning of the design's columns.

`tokens` cuts up the text, `syntax` makes a tree of it, `factors` reads each leaf, and `algebra`
multiplies the tree out into `terms`. `formula` takes those steps in turn. Once the levels of the
categories are known, `layout` says which columns the terms make. Reading rows is left to `design`.
"""
