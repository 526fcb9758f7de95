"""The log-likelihood of a fit, in the form to evaluate."""

from sympy import Add, Expr, gamma, log

from derive.algebra.rewrites.formulas import stabilize
from derive.algebra.rewrites.logarithms import LogRewriter
from derive.algebra.rewrites.products import ProductRewriter
from derive.algebra.rewrites.ranges import has_exponential_range
from derive.algebra.rewrites.weights import guard_zero_weights
from derive.codegen.lowering.sharing import depends_on
from derive.derivation import Derivation
from derive.estimation.objective import collect_assumptions
from derive.ir.functions import Mask
from derive.ir.reductions import Mahalanobis, ReduceProduct, ReduceSum


def stabilize_log_likelihood(derivation: Derivation) -> Expr:
    """Return the log-likelihood, summed row by row in log space if its terms can cancel or
    underflow. Otherwise return the derived formula, whose sufficient statistics are faster."""
    model, formula = derivation.model, derivation.log_likelihood
    if formula.has(Mask):  # A masked row may lie outside the domain that log space assumes.
        return stabilize(formula, collect_assumptions(model, interior=False), model.parameters)
    factors = model.likelihood
    gammas = (each for factor in factors for each in factor.density.atoms(gamma))
    arguments = (each.args[0] for each in formula.atoms(log))
    is_unstable = any(depends_on(each, model.parameters) for each in gammas) or any(
        each.is_Add and has_exponential_range(each) for each in arguments
    )
    is_scalar = all(
        factor.plate and not factor.density.has(ReduceProduct, Mahalanobis) for factor in factors
    )
    if not (is_unstable and is_scalar):
        return formula
    logs = LogRewriter(collect_assumptions(model, interior=False))
    products = ProductRewriter(logs)
    terms = []
    for factor in factors:
        assert factor.plate is not None
        guarded = guard_zero_weights(
            logs.rewrite_log(factor.density), model.parameters, logs.assumptions
        )
        terms.append(ReduceSum(products.rewrite(guarded), factor.plate))
    return Add(*terms)
