"""Products with a matrix or a transposed vector, which the grammar parses as scalar products."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from derive.distributions import find_family
from derive.errors import DeriveError
from derive.models.binder.syntax.spelling import get_index_letters
from derive.syntax import tree

# Both take (rows, coefficients). DOT contracts the first axis of the coefficients, as in X*beta
# and W^T x_i. MATVEC contracts their last axis, as in W x_i.
DOT, MATVEC = "dot product", "matrix-vector product"


@dataclass(frozen=True)
class MatrixRewriter:
    matrices: Collection[str]  # The names in `matrix` statements.
    declared: Collection[str]  # The names in role declarations.
    letters: Collection[str]  # The index letters of the drawn variables.

    def rewrite(self, node: tree.Node, is_vector: bool = False) -> tree.Node:
        """Return `node` with each matrix product as an `Apply` of `DOT` or `MATVEC`.

        Where `is_vector` is true the value must be a vector, so a capital factor is a matrix.
        """
        if isinstance(node, tree.Call):
            first = (
                node.arguments[0] if node.arguments and _has_vector_argument(node.head) else None
            )
            return tree.rebuild(node, lambda child: self.rewrite(child, child is first))
        node = tree.rebuild(node, lambda child: self.rewrite(child, is_vector))
        if not isinstance(node, tree.Multiply):
            return node
        factors = list(node.factors[:1])
        for factor in node.factors[1:]:
            joined = self._join_factors(factors[-1], factor, is_vector)
            factors[-1:] = [joined] if joined else [factors[-1], factor]
        return replace(node, factors=tuple(factors)) if factors[1:] else factors[0]

    def _join_factors(self, left: tree.Node, right: tree.Node, is_vector: bool) -> tree.Node | None:
        is_power = "T" in self.declared and isinstance(left, tree.Power)
        transposed = None if is_power else _strip_transpose(left)
        first, span = transposed or left, tree.join_spans(left, right)
        if isinstance(right, tree.Symbol) and self._has_matrix_coefficients(left):
            hint = "multiply the known matrices first, or put a scalar factor in front"
            raise DeriveError("a product of three arrays is not supported", span=span, hint=hint)
        if not (isinstance(first, tree.Symbol) and isinstance(right, tree.Symbol)):
            return None
        if transposed:
            pairs = ((first, right), (right, first))
            tests = (self._has_row_index, _is_feature_name, lambda s: s.name in self.matrices)
            pair = next((pair for test in tests for pair in pairs if test(pair[0])), None)
            return pair and tree.Apply(DOT, pair, span=span)
        is_capital = first.name[0].isupper() and first.name != "I"
        is_customary = (first.name, first.indices, right.name) == ("X", (), "beta")
        is_scalar = first.name in self.declared and first.name != "X"
        is_implied = is_capital and ((is_vector and not is_scalar) or first.font == "bold")
        if first.name not in self.matrices and not is_customary and not is_implied:
            return None
        is_row = self._has_row_index(right) or right.name == "x"
        if is_row and first.name != "X" and not self._has_row_index(first):
            return tree.Apply(MATVEC, (right, first), span=span)
        return tree.Apply(DOT, (first, right), span=span)

    def _has_matrix_coefficients(self, node: tree.Node) -> bool:
        match node:
            case tree.Apply(function, (_, tree.Symbol(name))) if function == DOT:
                return name in self.matrices or name[0].isupper()
        return False

    def _has_row_index(self, symbol: tree.Symbol) -> bool:
        subscripts = tuple(tree.get_terms(index)[0] for index in symbol.indices)
        return not get_index_letters(replace(symbol, indices=subscripts)).isdisjoint(self.letters)


def find_matrix_products(node: tree.Node) -> list[tree.Apply]:
    parts = tree.walk(node)
    return [p for p in parts if isinstance(p, tree.Apply) and p.function in (DOT, MATVEC)]


def _is_feature_name(symbol: tree.Symbol) -> bool:
    return symbol.name in ("x", "X") and not symbol.indices


def _has_vector_argument(head: tree.Symbol) -> bool:
    family = find_family(head.name)
    return head.name.lower() == "softmax" or (family is not None and family.shape == "vector")


def _strip_transpose(node: tree.Node) -> tree.Node | None:
    match node:
        case tree.Apply("transpose", (inside,)) | tree.Power(inside, tree.Symbol("T", ())):
            return tree.strip_groups(inside)
        case tree.Symbol(_, _, ("prime",)):
            return replace(node, marks=())
    return None
