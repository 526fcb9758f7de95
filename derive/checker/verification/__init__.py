"""Predicates on two operands, and the random tests and exact proofs that decide them."""
