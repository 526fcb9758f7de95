"""Detection of summary rows: totals, subtotals, means and other statistics of the rows above.

A row is classified by its posterior odds of being a summary. `labels` gives the prior odds, from
the row's label and position, and `evidence` the likelihood ratio, from its values. `detection`
combines them, and reports the rows whose odds are inconclusive.
"""
