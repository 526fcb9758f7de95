"""The value of a tree in one valuation. This shares no code with the solver."""
