"""The steps from the kernel to the posterior, the credible intervals and the evidence."""

from collections.abc import Iterator

from sympy import Basic, Expr, Gt, Mul, S, Symbol, log

from derive.algebra.array_evaluation import get_indices
from derive.derivation import Derivation, Step
from derive.display import (
    Bracketed,
    Call,
    Chain,
    Det,
    Estimate,
    Expectation,
    Fraction,
    Given,
    Inverse,
    Items,
    Log,
    Math,
    Power,
    Product,
    Relation,
    Sentence,
    SquareRoot,
    Subscripted,
    Sum,
    SumOver,
    Transpose,
    WholeArray,
    Word,
    build_vector,
    list_phrases,
)
from derive.display.matrices import build_scatter
from derive.distributions import get_family
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables, make_fresh_symbol
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions
from derive.inference.posterior.elimination import Conjugate, Elimination, inline_definitions
from derive.inference.posterior.kernels import normalize_fraction
from derive.inference.posterior.names import HyperparameterNames
from derive.inference.posterior.normal import NormalBlock
from derive.inference.posterior.notation import (
    build_matrix,
    build_power_product,
    build_wishart_kernel,
)
from derive.ir.axes import Position
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, get_name
from derive.models.model import Model

NORMAL, STUDENT = get_family("Normal").display_name, get_family("StudentT").display_name


def list_data(model: Model) -> list[Symbol]:
    return [*dict.fromkeys(Symbol(get_name(factor.variable)) for factor in model.likelihood)]


def build_density_call(model: Model, subject: Math, *given: Math) -> Math:
    """Return p(`subject` | `given`), under a letter that `model` does not use."""
    taken = set(map(get_name, model.symbols))
    head = Symbol(next((each for each in ("p", "f", "pi") if each not in taken), "P"))
    return Call(head, Given(subject, Items(*given)) if given else subject)


def build_student(degrees: Math, location: Math, spread: Math, is_vector: bool) -> Math:
    """Return Student's t, where `spread` is the scale matrix, or the square of the scale."""
    if is_vector:
        return Call(Subscripted(Symbol("t"), degrees), location, spread)
    return Call(STUDENT, degrees, location, SquareRoot(spread))


class EliminationExplainer:
    """Writes the steps of one elimination, and holds the names that they introduce."""

    def __init__(
        self, derivation: Derivation, elimination: Elimination, names: HyperparameterNames
    ) -> None:
        self.derivation, self.model, self.elimination = derivation, derivation.model, elimination
        self.block, self.conjugate = elimination.block, elimination.conjugate
        self.data = list_data(elimination.component.model) or list_data(self.model)
        self.means: dict[Symbol, Expr] = {}
        if block := self.block:
            positions = [*map(Position, elimination.partition.axes)]
            is_stacked, tag = len(block.parameters) > 1, "n" if block.is_scalar else "N"
            for parameter in block.parameters:
                letter = get_name(parameter) if is_stacked else "m"
                axes = get_indices(parameter)
                self.means[parameter] = names.create_symbol(letter, *positions, *axes, tag=tag)
            first = WholeArray(self.means[block.parameters[0]])
            self.mean = names.create_symbol("m", *positions, tag=tag) if is_stacked else first
            letter = "kappa" if block.is_scalar else "S"
            self.spread = names.create_symbol(letter, *positions, tag=tag)

    @property
    def has_matrix_conjugate(self) -> bool:
        return bool(self.conjugate and self.conjugate.is_matrix)

    def show(self, expr: Basic) -> Math:
        """Return `expr` at the posterior mean of the block, in matrix notation."""
        return apply_matrix_notation(substitute_variables(expr, self.means), self.model)

    def iter_steps(self) -> Iterator[Step]:
        if self.block:
            yield from self._explain_block(self.block)
        if self.conjugate:
            yield from self._explain_conjugate(self.conjugate)
        if self.block and self.conjugate:
            yield self._explain_marginal(self.block, self.conjugate)
        yield self._explain_intervals()

    def _describe_levels(self) -> Sentence:
        axes = self.elimination.partition.axes
        return t"The levels {list_phrases(axes)} are independent. " if axes else ""

    def _get_subject(self, block: NormalBlock) -> Math:
        arrays = [*map(WholeArray, block.parameters)]
        return Bracketed(Items(*arrays)) if arrays[1:] else arrays[0]

    def scale_covariance(self, scale: Math) -> Math:
        """Return `scale` times Λ⁻¹."""
        assert self.block
        if not self.block.is_scalar:
            return Product(scale, self.spread)
        if isinstance(scale, Fraction):
            return Fraction(scale.numerator, Product(self.spread, scale.denominator))
        return scale / self.spread if isinstance(scale, Expr) else Fraction(scale, self.spread)

    def _explain_block(self, block: NormalBlock) -> Iterator[Step]:
        subject, names = self._get_subject(block), list_variables(block.parameters)
        given = [*self.data, *([WholeArray(self.conjugate.parameter)] if self.conjugate else [])]
        arguments = Items(*map(WholeArray, block.parameters))
        quadratic = Call(make_fresh_symbol(self.model, "Q", "R"), arguments)
        numerator, denominator = (S.One if block.has_matrix_scale else block.scale).as_numer_denom()
        exponent = Fraction(Product(denominator, quadratic), 2 * numerator)
        kernel = Call(Word("exp"), Product(-1, exponent))
        text = (
            t"{self._describe_levels()}Keep the factors of the likelihood and the prior that "
            t"depend on {names}. Their exponent is a quadratic."
        )
        lines: tuple[Math, ...] = (
            Relation(build_density_call(self.model, arguments, *given), kernel, "propto"),
            Relation(quadratic, apply_matrix_notation(block.quadratic, self.model)),
        )
        yield Step("Posterior kernel", text, lines)
        deviation = Bracketed(Sum(subject, Product(-1, self.mean)))
        if block.has_matrix_scale:
            metric = Inverse(WholeArray(block.scale))
            square = Product(self.spread, Transpose(deviation), metric, deviation)
        elif block.is_scalar:
            square = Product(self.spread, Power(deviation, 2))
        else:
            square = Product(Transpose(deviation), Inverse(self.spread), deviation)
        remainder = Call(quadratic.operands[0], self.mean)
        definitions, remark = self._define_moments(block)
        text = t"Match the terms of second and first degree in {names}.{remark}"
        lines = (Relation(quadratic, Sum(square, remainder)), *definitions)
        yield Step("Complete the square", text, lines)
        scale = WholeArray(block.scale) if block.has_matrix_scale else block.scale
        notation = Call(NORMAL, self.mean, self.scale_covariance(scale))
        spread = "variance" if block.is_scalar and not block.has_matrix_scale else "covariance"
        text = (
            t"The term {remainder} is free of {names}, and the rest is the kernel of a normal "
            t"distribution, written here with its mean and {spread}."
        )
        line = Relation(Given(subject, Items(*given)), notation, "~")
        yield Step("Conditional posterior" if self.conjugate else "Posterior family", text, (line,))

    def _define_moments(self, block: NormalBlock) -> tuple[list[Math], Sentence]:
        first, *others = block.parameters
        axes = get_indices(first)
        if block.is_scalar:
            shift = block.shift[first]
            numerator = (build_vector(shift, *axes) if axes else None) or shift
            mean: Math = Fraction(numerator, self.spread)
            return [Relation(self.spread, block.weight), Relation(self.mean, mean)], ""
        if not others and len(axes) == 1:
            (((_, column), precision),) = block.precision.items()
            multiple, shift = block.shift[first].as_independent(
                *block.shift[first].atoms(Gather), as_Add=False
            )
            matrix, vector = (
                build_matrix(precision, *axes, *column.axes),
                build_vector(shift, *axes),
            )
            if matrix and vector:
                mean = Product(multiple, self.spread, vector)
                return [Relation(Inverse(self.spread), matrix), Relation(self.mean, mean)], ""
        return self._define_entries(block)

    def _define_entries(self, block: NormalBlock) -> tuple[list[Math], Sentence]:
        shift, inverse = make_fresh_symbol(self.model, "h", "r"), Bracketed(Inverse(self.spread))
        is_stacked = len(block.parameters) > 1

        def build_entry(array: Math, *parameters: Symbol) -> Math:
            indices = parameters if is_stacked else [*get_indices(each) for each in parameters]
            return Subscripted(array, Items(*indices))

        lines: list[Math] = [
            *(Relation(build_entry(inverse, *p), self.show(v)) for p, v in block.precision.items()),
            *(Relation(build_entry(shift, p), self.show(v)) for p, v in block.shift.items()),
            Relation(self.mean, Product(self.spread, shift)),
        ]
        remark = (
            t" Subscripts name the parameter of each entry, and {self.mean} has the entries "
            t"{list_variables(self.means.values())}."
        )
        return lines, remark if is_stacked else ""

    def _explain_conjugate(self, conjugate: Conjugate) -> Iterator[Step]:
        parameter, distribution = conjugate.parameter, conjugate.distribution
        name = WholeArray(parameter)
        density = build_density_call(self.model, name, *self.data)
        terms = {key: substitute_variables(c, self.means) for key, c in conjugate.terms.items()}
        kernel = apply_matrix_notation(build_power_product(terms, parameter), self.model)
        if conjugate.is_matrix:
            kernel = build_wishart_kernel(distribution, name)
        if self.block:
            names = list_variables(self.block.parameters)
            spread = "variance" if self.block.size == 1 else "determinant of the covariance"
            text = (
                t"Integrate the likelihood times the prior over {names}. The Gaussian integral "
                t"puts {self.mean} for {self._get_subject(self.block)}, and multiplies by the "
                t"square root of the {spread}. Keep the factors that depend on {name}."
            )
        else:
            text = (
                t"{self._describe_levels()}Multiply the likelihood by the prior, and keep the "
                t"factors that depend on {name}."
            )
        family = distribution.family
        if conjugate.is_matrix:
            text += t" Write each quadratic form as a trace."
        if family.kernel and family.kernel.has_lower_bound:
            text += t" The product is zero below {distribution.values[0]}."
        yield Step(
            "Marginal kernel" if self.block else "Posterior kernel",
            text,
            (Relation(density, kernel, "propto"),),
        )
        variable = name if conjugate.power == 1 else parameter**conjugate.power
        text = t"This is"
        if conjugate.power != 1:
            text = t"Change the variable to {variable}, and multiply by the Jacobian. The result is"
        text += (
            t" the kernel of the {family.words} distribution, written here with its "
            t"{list_phrases(distribution.arguments)}."
        )
        notation = Call(family.display_name, *map(WholeArray, distribution.values))
        lines = [Relation(Given(variable, Items(*self.data)), notation, "~")]
        values = {
            key: normalize_fraction(value) if not self.block else value
            for key, value in conjugate.definitions.items()
        }
        for key, value in values.items():
            if len(axes := get_indices(key)) == 2:
                scatter = build_scatter(
                    substitute_variables(conjugate.definitions[key], self.means), *axes
                )
                lines.append(Relation(WholeArray(key), scatter))
            else:
                lines.append(Relation(key, self.show(value)))
        assumptions = collect_assumptions(self.elimination.model)
        if not conjugate.is_matrix and (
            unproved := [
                Gt(k, 0) for k, v in conjugate.definitions.items() if not assumptions.is_positive(v)
            ]
        ):
            text += t" It is proper if {list_phrases(unproved)}."
        yield Step("Posterior family", text, tuple(lines))
        yield self._explain_mean(conjugate)

    def _explain_mean(self, conjugate: Conjugate) -> Step:
        distribution, parameter = conjugate.distribution, conjugate.parameter
        if conjugate.is_matrix:
            df, scale = distribution.values
            excess = df - distribution.axes[0].size - 1
            subject = Expectation(Given(WholeArray(parameter), Items(*self.data)))
            text = t"The posterior mean is that of this family. It exists if {Gt(excess, 0)}."
            line = Relation(subject, Fraction(WholeArray(scale), excess))
            return Step("Posterior mean", text, (line,))
        members = [distribution.mean]
        if not (self.block or distribution.event_axes):
            members.append(normalize_fraction(inline_definitions(distribution.mean, conjugate)))
        mean = Expectation(Given(parameter**conjugate.power, Items(*self.data)))
        lines: list[Math] = [Chain(mean, tuple(map(self.show, members)))]
        text = t"The posterior mean is that of this family."
        if (order := distribution.moment_bound) is not None:
            text += t" It exists if {Gt(order, 1)}."
        mode = inline_estimates(self.derivation).get(parameter)
        if mode is not None and self.derivation.form == "closed" and not self.block:
            text += t" Compare the mode, which is the MAP estimate."
            lines.append(Relation(Estimate(parameter, "MAP"), mode))
        return Step("Posterior mean", text, tuple(lines))

    def get_student_arguments(self) -> tuple[Expr, Math]:
        """Return the degrees of freedom, and the factor that takes the role of the scale."""
        assert self.conjugate
        shape, rate = self.conjugate.definitions
        if self.conjugate.is_matrix:
            degrees = shape - rate.axes[0].size + 1
            return degrees, Fraction(WholeArray(rate), degrees)
        return 2 * shape, rate / shape

    def _explain_marginal(self, block: NormalBlock, conjugate: Conjugate) -> Step:
        degrees, factor = self.get_student_arguments()
        spread = self.scale_covariance(factor)
        subject, name = self._get_subject(block), WholeArray(conjugate.parameter)
        arguments = Items(*map(WholeArray, block.parameters))
        joint = build_density_call(self.model, Items(arguments, name), *self.data)
        factors = Product(
            build_density_call(self.model, arguments, *self.data, name),
            build_density_call(self.model, name, *self.data),
        )
        is_number = block.is_scalar and not block.has_matrix_scale
        notation = build_student(degrees, self.mean, spread, not is_number)
        shape, rate = conjugate.definitions
        deviation = Bracketed(Sum(subject, Product(-1, self.mean)))
        square = (
            Product(self.spread, Power(deviation, 2))
            if is_number
            else Product(Transpose(deviation), Inverse(self.spread), deviation)
        )
        kernel = Power(
            Bracketed(Sum(1, Fraction(square, 2 * rate))),
            Product(-1, Bracketed(shape + block.size / 2)),
        )
        if conjugate.is_matrix:
            square = Product(
                self.spread, Transpose(deviation), Inverse(WholeArray(rate)), deviation
            )
            kernel = Power(Bracketed(Sum(1, square)), -Mul(S.Half, shape + 1, evaluate=False))
        text = (
            t"The joint posterior is the product of these two distributions. Its integral over "
            t"{name} is again a normalizing constant. That leaves Student's t, written here "
            t"with its degrees of freedom, location and {'scale' if is_number else 'scale matrix'}."
        )
        lines = (
            Relation(joint, factors),
            Relation(build_density_call(self.model, arguments, *self.data), kernel, "propto"),
            Relation(Given(subject, Items(*self.data)), notation, "~"),
        )
        return Step("Marginal posterior", text, lines)

    def _explain_intervals(self) -> Step:
        text: Sentence = (
            t"A central 95% credible interval lies between the 2.5% and 97.5% quantiles of the "
            t"marginal posterior."
        )
        if not (block := self.block):
            return Step("Credible interval", text)
        quantile: Math = Subscripted(Symbol("z"), Word("0.975", "roman"))
        factor: Math = S.One
        if self.conjugate:
            degrees, factor = self.get_student_arguments()
            quantile = Subscripted(Symbol("t"), Items(degrees, Word("0.975", "roman")))
        if block.is_scalar and not block.has_matrix_scale:
            centre, variance = self.mean, self.scale_covariance(factor)
        else:
            index = make_fresh_symbol(self.model, "j", "l", "r")
            centre = Subscripted(Bracketed(self.mean), index)
            diagonal = Subscripted(Bracketed(self.scale_covariance(factor)), index, index)
            variance, text = diagonal, t"{text} This is the interval of entry {index}."
        family = "Student's t" if self.conjugate else "the standard normal distribution"
        text = t"{text} The factor {quantile} is a quantile of {family}."
        reach = Product(quantile, SquareRoot(variance))
        ends = Items(Sum(centre, Product(-1, reach)), Sum(centre, reach))
        return Step("Credible interval", text, (Bracketed(ends, "[]"),))

    def build_log_normalizer(self) -> Math:
        elimination, volume = self.elimination, None
        formula = self.show(elimination.log_normalizer)
        if self.block and self.block.is_scalar:
            volume = -self.block.size * log(self.spread) / 2
        elif self.block:
            volume = Product(S.Half, Log(Det(self.spread)))
        total: Math = Sum(formula, volume)
        for axis in elimination.partition.axes:
            total = SumOver(Bracketed(total), axis)
        return total
