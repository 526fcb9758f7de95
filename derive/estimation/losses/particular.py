"""The steps of one model's loss: its formula, what may be dropped, its gradient, its penalties."""

from collections.abc import Iterator

from sympy import Abs, Add, Expr, Mul, S, Symbol, exp, log

from derive.algebra.differentiation import compute_gradient
from derive.algebra.labels import get_label
from derive.algebra.rational import combine_fractions
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs
from derive.derivation import Step
from derive.display import (
    ELL,
    Bracketed,
    Call,
    Chain,
    Derivative,
    Gradient,
    Inverse,
    Log,
    Math,
    Product,
    Relation,
    Subscripted,
    Sum,
    Transpose,
    WholeArray,
    WithNames,
    Word,
    build_vector,
)
from derive.estimation.explanation.arrays import (
    apply_matrix_notation,
    shorten_derivative,
)
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.opening import apply_to_parameters
from derive.estimation.losses.naming import UNNAMED, name_penalty
from derive.estimation.losses.terms import Term
from derive.estimation.objective import collect_assumptions
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.reductions import Determinant, LogSumExp, Mahalanobis, ReduceSum, count_nodes
from derive.ir.substitution import make_fresh_axis, reindex
from derive.ir.variables import Gather
from derive.models.model import Model

_REMARKS = {
    LogSumExp: " It is a log-softmax followed by the negative log-likelihood of the label.",
    Softplus: " Written in the logit, it stays finite where the probability rounds to 0 or 1.",
}


class LossExplanation:
    def __init__(self, model: Model, observations: tuple[Term, ...], priors: tuple[Term, ...]):
        self.model, self.observations, self.priors = model, observations, priors
        self.count = Add(*(term.rows.size if term.rows else S.One for term in observations))
        self.average = apply_to_parameters(Word("L", "script"), model)
        self.penalised = apply_to_parameters(Word("J", "script"), model)

    @property
    def formula(self) -> Math:
        """The whole loss, constants included."""
        sums = (_sum_over_rows(term, _shorten(term.value)) for term in self.observations)
        average = Sum(*(Product(1 / self.count, self._display(each)) for each in sums))
        if not self.priors:
            return Relation(self.average, average)
        penalty = Add(*(term.value for term in self.priors))
        divided = Add(*(part / self.count for part in Add.make_args(penalty)))
        return Relation(self.penalised, Sum(self._display(divided), average))

    def iter_steps(self, name: str, full_name: str) -> Iterator[Step]:
        for term in self.observations:
            yield self._explain_loss(term, name)
            yield self._explain_constants(term)
            yield from self._iter_softmax_steps(term)
            yield self._explain_gradient(term)
        if self.priors:
            yield self._explain_posterior()
            yield from map(self._explain_penalty, self.priors)
        kind = "average negative log-likelihood" if full_name == UNNAMED else full_name
        yield Step("Result", f"With every constant, the {kind} is", (self.formula,), boxed=True)

    def _display(self, expr: Expr, by_label: bool = True) -> Math:
        names = _name_selected_entries(expr) if by_label else {}
        return apply_matrix_notation(WithNames(_with_plain_logs(expr), names), self.model)

    def _name_term(self, term: Term) -> Math:
        """Return the name of the loss of one observation."""
        variable = WholeArray(term.factors[0].variable) if self.observations[1:] else None
        return Subscripted(ELL, variable, term.rows)

    def _explain_loss(self, term: Term, name: str) -> Step:
        density = Mul(*(factor.density for factor in term.factors))
        in_probabilities = term.value.replace(Softplus, lambda z: -log(_build_probability(-z)))
        forms = (
            Product(-1, Log(Bracketed(self._display(density), "[]"))),
            self._display(in_probabilities, by_label=False),
            self._display(_shorten(term.value)),
        )
        text = "Put in the density. The loss is the average of one such term for each observation."
        if name != UNNAMED:
            text += f" This is the {name}."
            text += "".join(
                explain_remarks
                for kind, explain_remarks in _REMARKS.items()
                if term.value.has(kind) and "cross" in name
            )
        return Step("One observation", text, (Chain(self._name_term(term), forms),))

    def _explain_constants(self, term: Term) -> Step:
        constant = term.value - term.essential
        if constant == 0:
            return Step("Constants", "Every term holds a parameter, so none may be dropped.")
        text = t"No parameter changes {self._display(constant)}, so training may drop it."
        value = Sum(self._display(_shorten(term.essential)), Word("const", "text"))
        return Step("Constants", text, (Relation(self._name_term(term), value),))

    def _iter_softmax_steps(self, term: Term) -> Iterator[Step]:
        """Yield the derivative in one logit, if the loss is a log-sum-exp of a parameter."""
        for normalizer in term.value.atoms(LogSumExp):
            logit, classes = normalizer.args
            if logit not in term.parameters or not term.value.is_Add:
                continue
            other = make_fresh_axis(classes, term.value)
            total = ReduceSum(exp(reindex(logit, classes, other)), other)
            rest = compute_gradient(term.value - normalizer, logit)
            lines = (
                Chain(
                    Derivative(Bracketed(log(total), "[]"), logit),
                    (Product(1 / total, Derivative(exp(logit), logit)), exp(logit) / total),
                ),
                Relation(Derivative(self._name_term(term), logit), Sum(exp(logit) / total, rest)),
            )
            text = (
                t"Differentiate with respect to one logit {logit}. By the chain rule the log of "
                t"the sum gives the softmax, since only one of its terms holds {logit}."
            )
            yield Step("Derivative in a logit", text, lines)

    def _explain_gradient(self, term: Term) -> Step:
        name = self._name_term(term)
        lines = tuple(self._build_gradient(term.value, p, name) for p in term.parameters)
        text = (
            t"Differentiate. The gradient of the loss is the average of this over the "
            t"observations. A parameter that has one row for each observation, as a network's "
            t"output does, gets only that observation's share, divided by {self.count}."
        )
        if term.value.has(Abs):
            text += t" At a corner the slope is taken to be zero."
        return Step("Gradient", text, lines)

    def _build_gradient(self, value: Expr, parameter: Symbol, name: Math) -> Math:
        gradient = Gradient(name, WholeArray(parameter))
        if parameter in self.model.covariances:
            return Relation(gradient, _differentiate_in_covariance(value, parameter))
        derivative = shorten_derivative(compute_gradient(value, parameter))
        axes = parameter.axes if isinstance(parameter, Gather) else ()
        if len(axes) == 1 and (vector := build_vector(derivative, axes[0])):
            return Relation(gradient, vector)
        return Relation(Derivative(name, parameter), _with_plain_logs(derivative))

    def _explain_posterior(self) -> Step:
        text = (
            "With a prior, the posterior takes the place of the likelihood. The negative log prior "
            "is added once, and is divided by the number of observations like everything else."
        )
        penalty = Bracketed(self._display(Add(*(term.value for term in self.priors))))
        line = Relation(self.penalised, Sum(self.average, Product(1 / self.count, penalty)))
        return Step("Prior", text, (line,))

    def _explain_penalty(self, term: Term) -> Step:
        kind, weight = name_penalty(term), combine_fractions(term.scale / self.count)
        number = self.priors.index(term) + 1 if self.priors[1:] else None
        name = Subscripted(make_fresh_symbol(self.model, "R", "P", "Q"), number)
        penalty = Add(*(part / self.count for part in Add.make_args(term.essential)))
        lines = (
            Relation(Call(name, *map(WholeArray, term.parameters)), self._display(penalty)),
            *(self._build_gradient(penalty, parameter, name) for parameter in term.parameters),
        )
        text = t"Less its constants, the prior of {WholeArray(term.factors[0].variable)} adds"
        if kind is None:
            return Step("Penalty", t"{text} this penalty, with its gradient.", lines)
        text += t" an {kind} penalty with the weight {weight}, which fades as the data grow."
        scale, *others = (each.scale for each in self.observations)
        if scale is not S.One and not others and collect_assumptions(self.model).is_positive(scale):
            text += (
                t" If the factor {scale} is dropped from each observation's loss, that "
                t"weight becomes {combine_fractions(weight / scale)}."
            )
        return Step(f"{kind} penalty", text, lines)


def _differentiate_in_covariance(value: Expr, matrix: Gather) -> Math:
    """Return a Σ⁻¹ − b Σ⁻¹ r rᵀ Σ⁻¹, the gradient of a log det Σ + b rᵀΣ⁻¹r."""
    precision = Inverse(WholeArray(matrix))
    terms = [Product(value.coeff(log(Determinant(matrix, *matrix.axes))), precision)]
    for distance in sorted(value.atoms(Mahalanobis), key=str):
        if distance.args[3] == matrix and (side := build_vector(distance.body, distance.axis)):
            scale = -value.coeff(distance)
            terms.append(Product(scale, precision, side, Transpose(side), precision))
    return Sum(*terms)


def _sum_over_rows(term: Term, value: Expr) -> Expr:
    return ReduceSum(value, term.rows) if term.rows else value


def _with_plain_logs(expr: Expr) -> Expr:
    return expr.replace(Softplus, lambda z: log(1 + exp(z)))


def _name_selected_entries(expr: Expr) -> dict[Expr, Math]:
    """Σ_k z_k 1{y = k} is written z_y."""
    names = {}
    for part in expr.atoms(ReduceSum):
        for factor in Mul.make_args(part.body):
            rest, label = part.body / factor, get_label(factor, part.axis)
            entry = rest.args[0] if isinstance(rest, log) else rest
            if label and isinstance(entry, Gather):
                names[part] = reindex(rest, part.axis, label)
    return names


def _build_probability(z: Expr) -> Expr:
    return normalize_sigmoid_signs(Sigmoid(z))


def _shorten(value: Expr) -> Expr:
    """softplus(z) − y z, rather than y softplus(−z) + (1 − y) softplus(z)."""
    if not value.has(Softplus):
        return value
    gathered = Add(
        *(part.expand(deep=False) for part in Add.make_args(normalize_sigmoid_signs(value)))
    )
    return min(value, gathered, key=count_nodes)
