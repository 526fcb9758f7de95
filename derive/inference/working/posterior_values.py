"""The posterior of a single parameter at the data that the model states."""

from collections.abc import Iterator

from sympy import Basic

from derive.derivation import Derivation, Step
from derive.display import Expectation, Given, Relation, Word
from derive.estimation.observations.evaluation import Observations
from derive.inference.posterior import derive_posterior
from derive.inference.working.numbers import StatedValues


def explain_posterior_values(derivation: Derivation, values: StatedValues) -> Iterator[Step]:
    model = derivation.model
    if not values.estimates or model.parameters[1:] or model.latents:
        return
    for parameter, posterior in derive_posterior(derivation).conditionals.items():
        distribution = posterior.distribution.map_expressions(Observations(model).evaluate)
        if not Basic(*distribution.arguments.values()).free_symbols:
            given = Given(parameter, Word("data", "text"))
            lines = [Relation(given, distribution.build_notation(), "~")]
            if distribution.moment_bound is None or distribution.moment_bound > 1:
                lines += filter(None, [values.build_line(Expectation(given), posterior.mean)])
            text = t"Put the data into the posterior, which is {distribution.describe()}."
            yield Step("Numerical values", text, tuple(lines), boxed=True)
