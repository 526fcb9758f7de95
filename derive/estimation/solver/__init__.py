"""The order of the work: which strategy solves which parameters, and what is left after it."""
