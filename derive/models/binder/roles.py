"""Role assignment: each name is observed, a parameter or a constant."""

from collections.abc import Iterator

from derive.errors import DeriveError, suggest_name
from derive.models.binder.scope import Scope
from derive.models.binder.syntax.calls import get_family_call
from derive.models.binder.syntax.matrices import find_matrix_products
from derive.models.binder.syntax.spelling import Spelling, get_symbol, iter_symbols
from derive.models.binder.syntax.statements import Density, Draw, FactorStatement
from derive.models.model import Method
from derive.models.variable import Role
from derive.syntax import tree

# After a conditioning bar these names are covariates. The second set is also used for parameters.
_COVARIATE_NAMES, _POSSIBLE_COVARIATE_NAMES = frozenset("xyzXYZ"), frozenset("tuw")


class Roles:
    """The role of each name in `scope`, and the statements that are priors."""

    def __init__(self, scope: Scope, method: Method | None) -> None:
        self.scope, statements = scope, scope.statements
        self.declared_parameters = frozenset(scope.get_names(statements.estimated))
        self.known = scope.get_names(statements.known)
        self.latent = self._find_latent()
        self.initial_states = self._find_initial_states()
        self.group_letters = self._find_group_letters()
        covariates = self._find_covariates(method)
        # A latent variable is bound as data if each row has its own, and otherwise as a parameter.
        self.priors = self._find_priors(covariates)
        self.parameter_priors = [name for name in self.priors if name not in self.latent]
        self.method = self._resolve_method(method)
        self.likelihood = [factor for factor in statements.factors if not self.is_prior(factor)]
        self.observed = self._find_observed(covariates)
        self.trial_counts = self._find_known_trial_counts()
        self.parameters = self._find_parameters()
        self.only_squared = self._find_squared_names()

    def get_role(self, name: str) -> Role:
        if name in self.latent:
            return Role.LATENT
        if name in self.observed:
            return Role.OBSERVED
        return Role.PARAMETER if name in self.parameters else Role.CONSTANT

    def is_prior(self, factor: FactorStatement) -> bool:
        return self.scope.get_name(factor.variable) in self.priors

    def _find_latent(self) -> set[str]:
        """Return the names declared `latent`. Each has a distribution, and another uses it."""
        scope, statements = self.scope, self.scope.statements
        drawn = scope.get_names(factor.variable for factor in statements.factors)
        declared = self.known | self.declared_parameters | scope.get_names(statements.data)
        for node in statements.latent:
            name = scope.get_name(node)
            others = [f for f in statements.factors if scope.get_name(f.variable) != name]
            used = scope.get_names(
                [*scope.get_uses(f) for f in others] + [c.label for f in others for c in f.cases]
            ).union(label.name for f in others for label in scope.get_labels(f))
            if name not in drawn:
                hint = suggest_name(name, drawn) or f"add one, such as {name}_i ~ Categorical(pi)"
                raise DeriveError(f"latent {name} has no distribution", span=node.span, hint=hint)
            if name in declared:
                message = f"{name} is declared latent, and also known, estimated or data"
                raise DeriveError(message, span=node.span)
            if name not in used:
                raise DeriveError(f"no other variable depends on latent {name}", span=node.span)
        return scope.get_names(statements.latent)

    def _find_initial_states(self) -> dict[str, str]:
        """Map the z_1 of a latent series z_t to z. It is bound as a variable of its own."""
        scope, factors = self.scope, self.scope.statements.factors
        lagged = {label.name for f in factors for label in scope.get_labels(f) if label.lag}
        drawn = scope.get_names(factor.variable for factor in factors)
        return {f"{name}_1": name for name in lagged & self.latent if f"{name}_1" in drawn}

    def _find_group_letters(self) -> set[str]:
        """Return the i and j of y_ij, unless one also counts the rows of other data."""
        scope, factors = self.scope, self.scope.statements.factors
        drawn = [scope.get_spelling(factor.variable) for factor in factors]
        letters = {*spelling.letters for spelling in drawn if len(spelling.letters) > 1}
        declared = scope.get_names(scope.statements.data)
        rows = [s for s in map(scope.get_spelling, scope.mentions) if s.name in declared]
        rows += (*scope.get_labels(factor) for factor in factors)
        rows += (scope.get_spelling(case.label) for factor in factors for case in factor.cases)
        rows += (scope.get_spelling(f.variable) for f in factors if _is_label_distribution(f))
        return letters - {spelling.letters[0] for spelling in rows if len(spelling.letters) == 1}

    def _has_row_index(self, spelling: Spelling) -> bool:
        """Whether `spelling` has one value for each observation, as x_i and x_ij do."""
        if spelling.labels or spelling.name in self.declared_parameters:
            return False
        return len(spelling.letters) > 1 or not self.group_letters.issuperset(spelling.letters)

    def _find_covariates(self, method: Method | None) -> set[str]:
        """Return the names that are data whether or not they are written with an index."""
        scope, factors = self.scope, self.scope.statements.factors
        drawn = {scope.get_name(factor.variable): factor for factor in factors}
        covariates = scope.get_names(scope.statements.data)
        for factor in factors:
            covariates.update(label.name for label in scope.get_labels(factor))
            covariates |= scope.get_names(case.label for case in factor.cases)
            products = (*find_matrix_products(node) for node in factor.expressions)
            covariates |= scope.get_names(product.arguments[0] for product in products)
            for node in filter(get_symbol, factor.given):
                name = scope.get_name(node)
                if name in self.declared_parameters | self.known or factor.is_likelihood:
                    continue
                if name in self.latent:
                    is_covariate = _is_label_distribution(drawn[name])
                elif name in drawn:
                    is_observed = _is_label_distribution(drawn[name]) or method == "mle"
                    is_covariate = is_observed and name[0] in "xyXY" and len(name) == 1
                else:
                    base = name.partition("_")[0].rstrip("0123456789")
                    is_covariate = base in _COVARIATE_NAMES or (
                        base in _POSSIBLE_COVARIATE_NAMES and self._has_coefficient(node, factor)
                    )
                covariates.update([name] * is_covariate)
        return covariates

    def _has_coefficient(self, node: tree.Node, factor: FactorStatement) -> bool:
        """Whether `node` multiplies an unknown name that is not listed after the bar."""
        scope = self.scope
        listed = scope.get_names((factor.variable, *factor.given)) | self.known
        for product in (*tree.walk(expression) for expression in factor.expressions):
            symbols = [f for f in tree.get_factors(product) if isinstance(f, tree.Symbol)]
            spellings = map(scope.get_spelling, scope.find_uses(symbols))
            if node in symbols and any(s.name not in listed and not s.indices for s in spellings):
                return True
        return False

    def _find_priors(self, covariates: set[str]) -> list[str]:
        """Return the names that one statement draws and another uses as parameters."""
        scope, factors = self.scope, self.scope.statements.factors
        priors: list[str] = []
        drawn: dict[str, FactorStatement] = {}
        for factor in factors:
            variable = scope.get_spelling(factor.variable)
            earlier = drawn.setdefault(variable.name, factor)
            if earlier is not factor and not (earlier.cases and factor.cases):
                message = f"{variable.name} is given two distributions"
                raise DeriveError(message, span=factor.variable.span)
            if variable.name in covariates or factor.cases:
                continue
            others = (f for f in factors if scope.get_name(f.variable) != variable.name)
            uses = map(scope.get_spelling, (*scope.get_uses(other) for other in others))
            is_sample = variable.letters == ("i",) and self._has_row_index(variable)
            if variable.name in self.latent and not any(
                scope.get_spelling(use).subscripts and scope.get_name(use) == variable.name
                for other in factors
                for use in scope.get_uses(other)
            ):
                continue  # With no subscript, it has one value for each observation.
            if any(
                use.name == variable.name
                and not self._has_row_index(use)
                and (bool(use.labels) or not is_sample)
                for use in uses
            ):
                priors += map(scope.get_name, (factor.variable, *factor.others))
        if set(drawn) <= {*priors, *self.latent}:
            hint = "say how the data are drawn, as in x ~ Normal(mu, v)"
            span = factors[0].span if factors else None
            raise DeriveError("the model has no data", span=span, hint=hint)
        return priors

    def _resolve_method(self, method: Method | None) -> Method:
        scope, factors = self.scope, self.scope.statements.factors
        if method == "mle" and self.parameter_priors:
            name = self.parameter_priors[0]
            hint = f"use map, or leave the prior out; if {name} is data, write {name}_i"
            span = next(
                factor.span for factor in factors if scope.get_name(factor.variable) == name
            )
            raise DeriveError(f"mle takes no prior, but {name} has one", span=span, hint=hint)
        if method == "map" and not self.parameter_priors:
            spellings = map(scope.get_spelling, scope.get_uses(factors[0]))
            own = scope.get_name(factors[0].variable)
            free = [s.name for s in spellings if not self._has_row_index(s) and s.name != own]
            near = factors[1:] and suggest_name(scope.get_name(factors[-1].variable), free)
            hint = near or f"add one, such as {(*free, 'theta')[0]} ~ Normal(0, 1), or use mle"
            message = "map needs a prior, and no parameter has one"
            raise DeriveError(message, span=factors[-1].span, hint=hint)
        return "map" if self.parameter_priors else "mle"

    def _find_observed(self, covariates: set[str]) -> set[str]:
        scope = self.scope
        observed = covariates.intersection(scope.order)
        for factor in self.likelihood:
            observed.add(scope.get_name(factor.variable))
            if not is_one_count_vector(factor, scope):
                uses = map(scope.get_spelling, scope.get_uses(factor))
                observed.update(use.name for use in uses if self._has_row_index(use))
        for node in scope.mentions:
            name, subscripts = scope.get_spelling(node)
            is_declared = name in {*observed, *self.known, *self.declared_parameters, *self.priors}
            is_grouped = subscripts and not scope.get_spelling(node).labels
            if name in ("x", "t", "z") and is_grouped and not is_declared:
                message = f"{name} may be a covariate or a parameter of each group"
                hint = f"add known {name} or estimate {name}"
                raise DeriveError(message, span=node.span, hint=hint)
        return observed

    def _find_known_trial_counts(self) -> list[str]:
        """Return the names in binomial trial counts, unless a known probability identifies them."""
        scope = self.scope
        counts: set[str] = set()
        identified = {*self.declared_parameters, *self.priors, *self.observed}
        for factor in scope.statements.factors:
            trials = scope.get_names(scope.find_uses(_find_trial_counts(factor)))
            others = scope.get_names(scope.get_uses(factor)) - trials
            is_identified = others <= (self.known | self.observed) - self.latent and not self.priors
            (identified if is_identified else counts).update(trials)
        return [name for name in scope.order if name in counts - identified]

    def _find_parameters(self) -> list[str]:
        scope = self.scope
        for node in scope.statements.known:
            if (name := scope.get_name(node)) in self.priors:
                raise DeriveError(f"{name} is known, so it cannot have a prior", span=node.span)
        typed = [factor for factor in self.likelihood if factor.is_likelihood]
        listed = {*self.parameter_priors, *(*scope.get_names(factor.given) for factor in typed)}
        unknown = listed or set(scope.order).difference(self.known, self.trial_counts)
        estimated = (self.declared_parameters | unknown | self.latent) - self.observed
        return [name for name in scope.order if name in estimated]

    def _find_squared_names(self) -> set[str]:
        """Return the names that occur only in even powers, or whose square has a prior."""
        scope, factors = self.scope, self.scope.statements.factors
        drawn = [v for f in factors if self.is_prior(f) for v in (f.variable, *f.others)]
        nodes = [*drawn, *scope.listed, *scope.statements.bounds]
        exponents: dict[str, set[str]] = {}
        for node in (*nodes, *(*factor.expressions for factor in factors)):
            for symbol, exponent in _iter_exponents(node):
                exponents.setdefault(scope.get_name(symbol), set()).add(exponent)
        squared = {name for name, seen in exponents.items() if "2" in seen and seen <= set("2468")}
        squares = (node for node in drawn if isinstance(tree.strip_groups(node), tree.Power))
        return squared | scope.get_names(squares)


def is_one_count_vector(factor: FactorStatement, scope: Scope) -> bool:
    """Whether `factor` is a multinomial without rows, which labels or a matrix would give it."""
    is_multinomial = (
        isinstance(factor, Draw) and get_family_call(factor.distribution).family.is_count_vector
    )
    has_rows = factor.cases or scope.get_labels(factor)
    return (
        is_multinomial and not has_rows and not any(map(find_matrix_products, factor.expressions))
    )


def _iter_exponents(node: tree.Node) -> Iterator[tuple[tree.Symbol, str]]:
    """Yield each symbol in `node` with the text of its numeric exponent, or "" for another."""
    powers = (part for part in tree.walk(node) if isinstance(part, tree.Power))
    exponents = {id(tree.strip_groups(power.base)): power.exponent for power in powers}
    for symbol in iter_symbols(node):
        exponent = tree.strip_groups(exponents.get(id(symbol), tree.Number("1")))
        yield symbol, getattr(exponent, "text", "")


def _is_label_distribution(factor: FactorStatement) -> bool:
    return isinstance(factor, Draw) and get_family_call(factor.distribution).family.draws_labels


def _find_trial_counts(factor: FactorStatement) -> list[tree.Node]:
    """Return the n of `Binomial(n, p)`, or of the exponent n − x in a typed mass function of x."""
    if isinstance(factor, Draw):
        arguments = get_family_call(factor.distribution).arguments
        return [a.node for a in arguments if a.node and "trials" in a.convention.keywords]
    exponents = (node.exponent for node in tree.walk(factor.body) if isinstance(node, tree.Power))
    differences = (tree.get_terms(tree.strip_groups(exponent)) for exponent in exponents)
    bounds = {*iter_symbols(chain) for chain in factor.where}
    return [
        terms[0]
        for terms in differences
        if terms[1:] == (tree.Negate(factor.variable),)
        and terms[0] in bounds
        and _has_integer_support(factor)
    ]


def _has_integer_support(density: Density) -> bool:
    return any(tree.Dots() in tree.walk(chain) for chain in density.where)
