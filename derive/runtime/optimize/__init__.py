"""The numerical search, whose entry points are in `search` and, for each level, `partitions`.

`space`, `transforms` and `hessians` represent the objective in unconstrained coordinates. `starts`,
`feasibility`, `curves` and `projection` choose initial values, `newton` optimizes, and `symmetries`
and `maxima` compare local maxima. `classification` examines an inconclusive result with `profiles`
and `plateaus`, and `diagnostics` builds the error. `smoothing` handles kinks and constraints,
`discrete` integers, and `samples` large data.
"""
