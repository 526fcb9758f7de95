"""Lowers a derivation to a `Program`. The entry point is `estimator`.

`cancellation` and `tolerance` adapt formulas to floating point; `scheduling`, `segments` and
`sharing` turn them into passes over the data; and `optimization` lowers numerical searches.
"""
