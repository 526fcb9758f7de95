"""Documents to verdicts. `checker.py` runs the passes, and `chains.py` takes each relation in turn.

extraction/    a file        -> formulas, with the prose around them
binding/       formulas      -> statements, and the declarations of each scope
obligations/   a relation    -> the predicates that it may assert
verification/  a predicate   -> a pass, a counterexample or a proof
fixes/         a refutation  -> an edit that makes the claim true
diagnostics/   test results  -> a verdict, with its code and assumptions
recording/     a verdict     -> definitions and premises for later claims
"""
