"""Which type each column has, and how its cells are written, for files and frames alike.

`profiling` counts the kinds of cell in a column of strings, and `rule` makes a `Column` of those
counts, with `text_detection` to tell text from categories. `in_memory` does so for a frame, and
`io.typed_files` for files.
"""
