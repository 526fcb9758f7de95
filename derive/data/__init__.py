"""Files of data as people save them, read into the arrays of a model.

`formats` turns a file into a `Grid` of cells under a header, by way of `delimited` or `workbooks`.
`filler` and `summaries` remove the rows that are not data, `columns` finds the columns that the
model names, `numbers` and `keys` read their cells, and `selection` keeps the complete rows.
"""
