"""Generate a model and a sample from a seed."""

import random
import re
from dataclasses import replace

import numpy as np
from scipy import special, stats

from .families import (
    NAMED_FAMILIES,
    NORMAL_FAMILIES,
    POSITIVE,
    PROBABILITY,
    RATE,
    REAL,
    SHAPE,
    TYPED_FAMILIES,
)
from .model import RESPONSE, Expression, Parameter, RandomModel

_PARAMETER_NAMES = ("a", "b", "c", "w")
_ROW_COUNTS = (4, 8, 15, 15, 30, 30)
_LEVEL_COUNTS = {"g": 3, "h": 2}
_MAX_ENTRY_COUNT = 7
_POSITIVE_COLUMN, _REAL_COLUMN = "t", "u"

# Each row is a template, the kinds of its operands, and the same function in NumPy. An operand
# is a parameter that is real (r), positive (p) or a probability (q); a positive column (t) or a
# real one (u); or a nested real (R), positive (P) or probability (Q) expression.
_RULES = {
    REAL: [
        ("{} + {}*{}", "rru", lambda a, b, u: a + b * u),
        ("{} + {}*{}", "rrt", lambda a, b, t: a + b * t),
        ("{} + {}*{} + {}*{}", "rrurt", lambda a, b, u, c, t: a + b * u + c * t),
        ("{}*{}", "ru", lambda a, u: a * u),
        ("{} + {}", "ru", lambda a, u: a + u),
        ("{} + {}", "RR", lambda a, b: a + b),
        ("1 - 2*{}", "R", lambda a: 1 - 2 * a),
        ("{}", "P", lambda a: a),
        ("{} - {}", "rP", lambda a, b: a - b),
        ("log({})", "P", np.log),
        ("{}^3", "r", lambda a: a**3),
        ("{}*({} - {})", "rur", lambda a, u, b: a * (u - b)),
        ("{} + {}*({} - {})^2", "rrur", lambda a, b, u, c: a + b * (u - c) ** 2),
        ("({} - {})^2", "ur", lambda u, a: (u - a) ** 2),
        ("{}*exp(-{}*{})", "rpt", lambda a, b, t: a * np.exp(-b * t)),
        ("{0}*{2}/({1} + {2})", "rpt", lambda a, b, t: a * t / (b + t)),
        ("{} + {}*log({})", "rrt", lambda a, b, t: a + b * np.log(t)),
    ],
    POSITIVE: [
        ("exp({})", "R", np.exp),
        ("exp({})", "R", np.exp),
        ("{}*{}", "pt", lambda a, t: a * t),
        ("{}/{}", "pt", lambda a, t: a / t),
        ("{}*{}", "pP", lambda a, b: a * b),
        ("{} + {}", "pP", lambda a, b: a + b),
        ("{} + {}*{}", "ppt", lambda a, b, t: a + b * t),
        ("1 + {}", "P", lambda a: 1 + a),
        ("{}/3", "P", lambda a: a / 3),
        ("1/{}", "P", lambda a: 1 / a),
        ("{}^2", "p", lambda a: a**2),
        ("{}^(3/2)", "P", lambda a: a**1.5),
        ("sqrt({})", "P", np.sqrt),
        ("1 + 1/sqrt({})", "p", lambda a: 1 + a**-0.5),
        ("{}*{}^{}", "ptr", lambda a, t, b: a * t**b),
        ("log(1 + {})", "P", np.log1p),
        ("1 + ({} - 1)^2", "r", lambda a: 1 + (a - 1) ** 2),
        ("{}/(1 - {})", "qq", lambda a, b: a / (1 - b)),
    ],
    PROBABILITY: [
        ("sigmoid({})", "R", special.expit),
        ("sigmoid({})", "R", special.expit),
        ("Phi({})", "R", special.ndtr),
        ("exp(-{})", "P", lambda a: np.exp(-a)),
        ("1 - exp(-{})", "P", lambda a: -np.expm1(-a)),
        ("{0}/(1 + {0})", "P", lambda a: 1 / (1 + 1 / a)),
        ("1 - (1 - {})^3", "q", lambda a: 1 - (1 - a) ** 3),
        ("{}^{}", "qt", lambda a, t: a**t),
        ("{}*{}", "qQ", lambda a, b: a * b),
        ("1/4 + {}/2", "Q", lambda a: 0.25 + a / 2),
        ("2*{0}*(1 - {0})", "q", lambda a: 2 * a * (1 - a)),
    ],
}
_OPERAND_DOMAINS = {"r": REAL, "p": POSITIVE, "q": PROBABILITY}
_BOUNDS = {REAL: (-np.inf, np.inf), POSITIVE: (0, np.inf), PROBABILITY: (0, 1)}
_TRUE_VALUE_RANGES = {REAL: (-1.2, 1.2), POSITIVE: (0.5, 3), PROBABILITY: (0.15, 0.85)}
_PRIORS = {
    REAL: [
        ("{} ~ Normal(1, 4)", lambda a: stats.norm.logpdf(a, 1, 2)),
        ("{} ~ Normal(0, sd=1/2)", lambda a: stats.norm.logpdf(a, 0, 0.5)),
        ("{} ~ Laplace(0, 1/2)", lambda a: -2 * np.abs(a)),
        ("{} ~ Cauchy(0, 1)", stats.cauchy.logpdf),
    ],
    POSITIVE: [
        ("{} ~ Gamma(3, 2)", lambda a: stats.gamma.logpdf(a, 3, 0, 0.5)),
        ("{} ~ Exponential(2)", lambda a: stats.expon.logpdf(a, 0, 0.5)),
        ("{} ~ InverseGamma(2, 3)", lambda a: stats.invgamma.logpdf(a, 2, 0, 3)),
        ("{} ~ LogNormal(0, 1)", lambda a: stats.lognorm.logpdf(a, 1)),
        ("{} ~ HalfNormal(4)", lambda a: stats.halfnorm.logpdf(a, 0, 2)),
        ("p({0}) ∝ 1/{0}", lambda a: -np.log(a)),
    ],
    PROBABILITY: [
        ("{} ~ Beta(2, 3)", lambda a: stats.beta.logpdf(a, 2, 3)),
        ("{} ~ Beta(1, 2)", lambda a: stats.beta.logpdf(a, 1, 2)),
        ("{} ~ Uniform(0, 1)", stats.uniform.logpdf),
    ],
}


def generate_model(seed, indexed=False):
    """Return the model for `seed`. Candidates with extreme arguments or data are redrawn.

    If `indexed`, some parameters have one entry for each level of a label.
    """
    choices, rng = random.Random(seed), np.random.default_rng(seed)
    builder = _IndexedModelBuilder if indexed else _ModelBuilder
    with np.errstate(all="ignore"):
        while (model := builder(choices, rng).build_model()) is None:
            pass
        if indexed:
            return (choices.random() < 0.2 and _shift_data(model, rng)) or model
        variants = (None, _shift_data, _truncate_data, _restrict_to_integers)
        make_variant = choices.choices(variants, weights=(66, 20, 7, 7))[0]
        return (make_variant and make_variant(model, rng)) or model


def _sample_response(model, point, rng):
    """Return `model` with a response drawn at `point`, or None if any value is extreme."""
    arguments = model.evaluate_arguments(point)
    for argument, domain in zip(arguments, model.family.domains, strict=True):
        low, high = {REAL: (-30, 30), PROBABILITY: (0.02, 0.98)}.get(domain, (0.1, 30))
        if not np.all((low < argument) & (argument < high)):
            return None
    response = np.asarray(model.family.sample(rng, *arguments), dtype=float)
    model = replace(model, data=model.data | {RESPONSE: response})
    is_moderate = np.abs(response).max() < 1e6
    is_moderate &= np.abs(model.compute_log_densities(model.true_point)).max() < 15
    return model if is_moderate else None


def _shift_data(model, rng):
    """Draw the response at another point, which may violate the bounds and the constraints."""
    factors = np.exp(rng.normal(size=len(model.entries)))
    return _sample_response(model, model.true_point * factors, rng)


def _truncate_data(model, rng):
    """Keep one to three rows, with which a maximum often does not exist or is not unique."""
    row_count = rng.integers(1, 4)
    return replace(model, data={name: rows[:row_count] for name, rows in model.data.items()})


def _restrict_to_integers(model, rng):
    """Make the first parameter an integer, if that leaves a feasible true point."""
    first, *others = model.parameters
    if model.priors or first.high - first.low < 2:
        return None
    integer = replace(first, true_value=np.ceil(first.true_value), is_integer=True)
    text = f"{model.text}; {first.name} integer"
    model = replace(model, text=text, parameters=(integer, *others))
    model = _sample_response(model, model.true_point, rng)
    return model if model and np.isfinite(model.compute_objective(model.true_point)) else None


def _make_variable(name, text=None):
    return Expression(text or name, lambda values: values[name])


def _apply_rule(template, function, operands):
    texts = [e.text if re.fullmatch(r"\w+", e.text) else f"({e.text})" for e in operands]
    return Expression(
        template.format(*texts), lambda values: function(*(e.evaluate(values) for e in operands))
    )


class _ModelBuilder:
    def __init__(self, choices, rng):
        self.choices, self.rng = choices, rng
        self.row_count = choices.choice(_ROW_COUNTS)
        self.parameters = {}
        self.domains = {}
        self.columns = {}
        self.statements = []

    def build_model(self):
        groups = [NORMAL_FAMILIES, NAMED_FAMILIES, TYPED_FAMILIES]
        family = self.choices.choice(self.choices.choices(groups, weights=(5, 13, 2))[0])
        arguments = tuple(self._draw_argument(domain) for domain in family.domains)
        if not self.parameters:
            return None
        self.statements.append(family.template.format(*(each.text for each in arguments)))
        if family in TYPED_FAMILIES and _POSITIVE_COLUMN in self.columns:
            self.statements.append(f"{_POSITIVE_COLUMN}_i > 0")
        constants = self._draw_constants()
        priors = self._draw_priors() if self.choices.random() < 0.3 else ()
        for name in self.parameters:
            self._draw_bounds(name)
        constraints = self._draw_constraints()
        model = RandomModel(
            "; ".join([*self.statements, *(each.text for each in (*priors, *constraints))]),
            family,
            arguments,
            tuple(self.parameters.values()),
            self.columns | {RESPONSE: np.zeros(self.row_count)},
            constants,
            constraints,
            priors,
        )
        return _sample_response(model, model.true_point, self.rng)

    def _draw_argument(self, domain):
        domain = POSITIVE if domain in (SHAPE, RATE) else domain
        if self.choices.random() < 0.15:
            value = self.choices.choice((0.25, 0.5) if domain == PROBABILITY else (1, 2, 3))
            return Expression(str(value), lambda values: float(value))
        return self._draw_expression(domain, self.choices.choice((0, 1, 1, 1, 2)))

    def _draw_expression(self, domain, depth):
        if depth <= 0:
            return self._draw_parameter(domain)
        template, kinds, function = self.choices.choice(_RULES[domain])
        return _apply_rule(template, function, [self._draw_operand(k, depth) for k in kinds])

    def _draw_operand(self, kind, depth):
        if kind in (_POSITIVE_COLUMN, _REAL_COLUMN):
            low = 0.3 if kind == _POSITIVE_COLUMN else -2
            self.columns.setdefault(kind, self.rng.uniform(low, 2.5, self.row_count).round(3))
            return _make_variable(kind, f"{kind}_i")
        # A link such as exp(R) usually has a predictor, so R is not cut off at the first level.
        depth -= kind != "R" or self.choices.random() < 0.5
        return self._draw_expression(_OPERAND_DOMAINS[kind.lower()], depth * kind.isupper())

    def _draw_parameter(self, domain):
        """Return a new parameter, or an existing one whose range is within `domain`."""
        reusable = [name for name, own in self.domains.items() if domain in (own, REAL)]
        is_full = len(self.parameters) >= len(_PARAMETER_NAMES)
        if reusable and (is_full or self.choices.random() < 0.15):
            return self._refer_to(self.choices.choice(reusable))
        if is_full:
            return Expression("0.5", lambda values: 0.5)
        name = _PARAMETER_NAMES[len(self.parameters)]
        true_value = round(self.choices.uniform(*_TRUE_VALUE_RANGES[domain]), 3) + 0.0005
        self.domains[name] = domain
        self.parameters[name] = Parameter(name, true_value, *_BOUNDS[domain])
        return self._refer_to(name)

    def _refer_to(self, name):
        return _make_variable(name)

    def _draw_constants(self):
        if len(self.parameters) < 2 or self.choices.random() > 0.2:
            return {}
        constant = self.parameters.pop(self.choices.choice(list(self.parameters)))
        self.statements.append(f"known {constant.name}")
        if self.domains[constant.name] != REAL:
            self.statements.append(_format_bounds(replace(constant, is_closed=False)))
        return {constant.name: constant.true_value}

    def _draw_priors(self):
        rules = {name: self.choices.choice(_PRIORS[self.domains[name]]) for name in self.parameters}
        return tuple(_apply_rule(*rule, [_make_variable(name)]) for name, rule in rules.items())

    def _draw_bounds(self, name):
        """State the range of a parameter, unless the family implies it. Some are narrowed."""
        parameter, domain = self.parameters[name], self.domains[name]
        is_whole_argument = re.search(rf"~ .*\w(\(|, |=){name}[,)]", self.statements[0])
        is_implied = is_whole_argument and self.statements[0].count("(") == 1
        if self.choices.random() < 0.15:
            low, high = (
                round(float(np.mean(parameter.true_value)) + shift, 2) for shift in (-0.1, 0.1)
            )
            low, high = self.choices.choice(
                [(low, high), (low, parameter.high), (parameter.low, high)]
            )
            is_closed = self.choices.random() < 0.8 and (low != 0 or domain == REAL)
            is_closed &= high != 1 or domain == REAL
            parameter = replace(parameter, low=low, high=high, is_closed=is_closed)
        elif domain == REAL or is_implied:
            return
        else:
            parameter = replace(parameter, is_closed=False)
        self.parameters[name] = parameter
        self.statements.append(_format_bounds(parameter))

    def _draw_constraints(self):
        if len(self.parameters) < 2 or self.choices.random() > 0.12:
            return ()
        pair = self.choices.sample(list(self.parameters.values()), 2)
        pair.sort(key=lambda parameter: parameter.true_value)
        operands = [_make_variable(parameter.name) for parameter in pair]
        if self.choices.random() < 0.5:
            return (_apply_rule("{} <= {}", lambda a, b: b - a, operands),)
        limit = round(sum(parameter.true_value for parameter in pair) + 0.1, 2)
        return (_apply_rule(f"{{}} + {{}} <= {limit}", lambda a, b: limit - a - b, operands),)


class _IndexedModelBuilder(_ModelBuilder):
    """Indexes parameters by the label g or h. Each prior and bound applies to every entry."""

    def __init__(self, choices, rng):
        super().__init__(choices, rng)
        self.row_count = choices.choice((18, 36))
        self.labels = {}  # The label of each parameter, or None for a shared one.

    def build_model(self):
        model = super().build_model()
        is_indexed = any(self.labels.values())
        return model if model and is_indexed and len(model.entries) <= _MAX_ENTRY_COUNT else None

    def _refer_to(self, name):
        if name not in self.labels:
            self.labels[name] = self.choices.choices(("g", "h", None), weights=(6, 1, 4))[0]
            self._add_entries(name)
        if (label := self.labels[name]) is None:
            return _make_variable(name)
        codes = self.columns[label]
        return Expression(f"{name}[{label}_i]", lambda values: values[name][..., codes])

    def _add_entries(self, name):
        if (label := self.labels[name]) is None:
            return
        level_count = _LEVEL_COUNTS[label]
        codes = self.rng.permutation(np.arange(self.row_count) % level_count)
        self.columns.setdefault(label, codes)
        true_value = self.parameters[name].true_value + self.rng.uniform(-0.08, 0.08, level_count)
        self.parameters[name] = replace(
            self.parameters[name], true_value=true_value, shape=(level_count,)
        )

    def _draw_constants(self):
        return {}

    def _draw_constraints(self):
        return ()


def _format_bounds(parameter):
    terms = [parameter.low, parameter.name, parameter.high]
    operator = " <= " if parameter.is_closed else " < "
    return operator.join(str(term) for term in terms if term not in (-np.inf, np.inf))
