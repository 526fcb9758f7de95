"""The distribution of a draw that shares an integrated latent variable with other draws."""

from dataclasses import dataclass

from sympy import Expr

from derive.display import Math, Sentence
from derive.distributions.protocol import Distribution, Transform
from derive.errors import DeriveError
from derive.ir.domains import Domain


@dataclass(frozen=True)
class Coupled(Distribution):
    """A draw from `conditional`, whose latent variable `latent_name` is integrated out.

    The densities of the factors that hold one multiply to the marginal likelihood, but none of
    them is the density of a single draw.
    """

    conditional: Distribution
    latent_name: str

    @property
    def support(self) -> Domain:
        return self.conditional.support

    @property
    def observed(self) -> Expr | None:
        return self.conditional.observed

    def build_density(self, x: Expr) -> Expr:
        raise DeriveError(
            f"observations that share a value of latent {self.latent_name} are dependent, so the "
            "model has no density for a single one"
        )

    def map_expressions(self, transform: Transform) -> Coupled:
        return Coupled(self.conditional.map_expressions(transform), self.latent_name)

    def build_notation(self) -> Math:
        return self.conditional.build_notation()

    def describe(self) -> Sentence:
        return self.conditional.describe()
