"""Shape inference: the axes of each name, by unifying the dimensions of all its uses."""

from collections.abc import Iterable

from derive.errors import DeriveError, Span
from derive.ir.axes import Axis
from derive.models.binder.dimensions import AxisAllocator, Dimension, Kind
from derive.models.binder.roles import Roles, is_one_count_vector
from derive.models.binder.scope import iter_spellings
from derive.models.binder.syntax.calls import (
    BoundArgument,
    FamilyCall,
    get_family_call,
    get_identity_scale,
    get_logits,
    split_matrix,
)
from derive.models.binder.syntax.matrices import DOT, MATVEC, find_matrix_products
from derive.models.binder.syntax.spelling import Index, Spelling, get_symbol, iter_symbols
from derive.models.binder.syntax.statements import Draw, FactorStatement
from derive.syntax import tree


class Shapes:
    """The axes of each name, and the level axis of each label array.

    Subscripts bind the leading dimensions of an array. Data written without an index have the
    row index of their statement. A family or a matrix product binds the remaining dimensions.
    """

    def __init__(self, roles: Roles) -> None:
        self.roles, self.scope = roles, roles.scope
        self.statements = self.scope.statements
        self.dimensions: dict[str, list[Dimension]] = {name: [] for name in self.scope.order}
        self.levels: dict[str, Dimension] = {}
        self.elementwise: set[int] = set()  # The ids of normal statements with covariance v*I.
        self.tables: set[str] = set()  # The multinomial counts that have several indices.
        self._ranks: list[tuple[str, int, Span]] = []
        self._categories: dict[str, Dimension] = {}
        self._encoded: set[str] = set()
        self._shared_indices: dict[str, Dimension] = {}
        self._indices = self._shared_indices  # A prior has its own.
        self._rows: list[Dimension] = []  # Those of the current statement.
        for factor in roles.likelihood:
            self._infer_likelihood(factor)
        self._unify_categories()
        self._unify_cases()
        for factor in filter(roles.is_prior, self.statements.factors):
            self._infer_prior(factor)
        self._validate_ranks()
        arrays = (*dimensions for dimensions in self.dimensions.values())
        everything = (*self._shared_indices.values(), *arrays, *self.levels.values())
        self._allocator = AxisAllocator(self.scope.order, everything)

    def get_axes(self, name: str) -> tuple[Axis, ...]:
        roots = [dimension.root for dimension in self.dimensions[name]]
        outers = [root.outer.root for root in roots if root.outer]
        return tuple(
            self._allocator.get_axis(root, roots[:position].count(root))
            for position, root in enumerate(roots)
            if root not in outers
        )

    def get_level_axis(self, name: str) -> Axis:
        return self._allocator.get_axis(self.levels[name])

    def is_encoded(self, name: str) -> bool:
        """Whether the values of `name` are arbitrary labels, and not the numbers 0…K−1."""
        return name in self._encoded and not self.levels[name].root.is_numeric

    def _infer_likelihood(self, factor: FactorStatement) -> None:
        scope = self.scope
        variable, span = scope.get_spelling(factor.variable), factor.variable.span
        is_symbol = isinstance(tree.strip_groups(factor.variable), tree.Symbol)
        if variable.lag or variable.labels or not is_symbol:
            hint = "transform the data first, and give the result a name"
            raise DeriveError("data must have a plain name", span=span, hint=hint)
        call = get_family_call(factor.distribution) if isinstance(factor, Draw) else None
        if factor.is_likelihood:
            return
        if call and is_one_count_vector(factor, scope):
            self._infer_counts(factor, call)
            return
        uses = (*iter_spellings(scope.get_spelling(use)) for use in scope.get_uses(factor))
        rows = (use.letters[0] for use in uses if use.letters and self._is_row_indexed(use))
        if series := self.roles.initial_states.get(variable.name):
            drawn = (scope.get_spelling(each.variable) for each in self.roles.likelihood)
            rows = (each.letters[0] for each in drawn if each.name == series and each.letters)
        letters = variable.letters or (next(rows, "i"),)
        self._rows = [self._get_index(letter) for letter in letters]
        self._infer_ragged(factor, letters)
        self._rows = self._rows[: 2 if self._rows[-1].outer else 1]
        position = self._bind_symbols([factor.variable, *scope.get_uses(factor)])
        for case in factor.cases:
            self._bind_subscripts(label := scope.get_spelling(case.label), case.label.span)
            self.levels.setdefault(label.name, Dimension(Kind.LEVELS))
        if call:
            self._infer_call(factor, call, position)
        self._bind_products(factor)

    def _is_row_indexed(self, spelling: Spelling) -> bool:
        return spelling.name in self.roles.observed | self.roles.declared_parameters

    def _infer_counts(self, factor: FactorStatement, call: FamilyCall) -> None:
        """Bind one vector of counts. An index on it runs over the categories."""
        variable, span = self.scope.get_spelling(factor.variable), factor.variable.span
        if len(variable.letters) > 1:
            self._rows = []
            self.tables.add(variable.name)
            for letter in variable.letters:
                self._get_index(letter).kind = Kind.LEVELS
                if size := self.statements.numeric_sizes.get(letter):
                    self._get_index(letter).size = int(size.value)
            self._bind_symbols([factor.variable, *self.scope.get_uses(factor)])
            return
        event = Dimension(Kind.LEVELS, size=self.statements.lengths.get(variable.name))
        self._rows = []
        self._bind(variable.name, 0, event, span, rank=1)
        self._bind_argument(call.arguments[0], event)

    def _infer_ragged(self, factor: FactorStatement, letters: tuple[str, ...]) -> None:
        """Make the j of y_ij ragged, unless a name needs a j that all values of i share."""
        scope, sizes = self.scope, self.statements.sizes
        if len(letters) > 2 or len(set(letters)) < len(letters):
            message = "data may have two different indices at most"
            raise DeriveError(message, span=factor.variable.span)
        if len(letters) < 2:
            return
        spellings = [*iter_spellings(scope.get_spelling(node)) for node in scope.mentions]
        is_shared = any(
            letters[1] in s.letters and s.letters != letters and s.name not in self.roles.priors
            for s in spellings
        ) or any(letters[1:] == scope.get_spelling(use).letters for use in scope.get_uses(factor))
        is_declared = sizes.get(letters[1], "").endswith(f"_{letters[0]}")
        is_possible = letters[0] in self.roles.group_letters and not is_shared
        if is_declared and not is_possible:
            message = f"the length of {letters[1]} varies, so only data can carry that index"
            hint = f"write data with both indices, as in x_{{{''.join(letters)}}}"
            raise DeriveError(message, span=factor.span, hint=hint)
        outer, inner = (dimension.root for dimension in self._rows)
        if is_possible and (is_declared or letters[1] not in self.statements.index_sizes):
            outer.kind, inner.outer, inner.size = Kind.LEVELS, self._rows[0], None
        elif inner.kind is Kind.ROWS:
            inner.kind = Kind.COMPONENTS
        for letter, dimension in zip(letters, (outer, inner), strict=True):
            size = self.statements.numeric_sizes.get(letter)
            if size and dimension.kind is Kind.COMPONENTS:  # Other sizes come from the data.
                dimension.size = int(size.value)

    def _infer_prior(self, factor: FactorStatement) -> None:
        scope = self.scope
        name, subscripts = scope.get_spelling(factor.variable)
        dimensions = self.dimensions[name]
        if len(subscripts) > len(dimensions):
            message = f"{name} has more subscripts here than where it is used"
            hint = "a distribution for each group's parameter needs that index in the likelihood"
            raise DeriveError(message, span=factor.variable.span, hint=hint)
        pairs = zip(subscripts, dimensions, strict=False)
        local = {each.letter: dimension for each, dimension in pairs if isinstance(each, Index)}
        self._indices, self._rows = self._shared_indices | local, []
        is_square = len({dimension.root for dimension in local.values()}) < len(local)
        if is_square and any(scope.get_spelling(use).indices for use in scope.get_uses(factor)):
            message = f"the prior of the square array {name} cannot vary with its indices"
            raise DeriveError(message, span=factor.span)
        if labels := scope.get_labels(factor):
            message = f"a prior cannot depend on the observed labels {labels[0].name}"
            raise DeriveError(message, span=factor.span, hint="write an index, as in m_k")
        self._bind_symbols(scope.get_uses(factor))
        if isinstance(factor, Draw):
            self._infer_call(
                factor, get_family_call(factor.distribution), max(len(dimensions) - 1, 0)
            )

    def _infer_call(self, factor: FactorStatement, call: FamilyCall, position: int) -> None:
        """Bind the arguments of a family. A vector that it draws is dimension `position`."""
        family, name = call.family, self.scope.get_name(factor.variable)
        is_prior, span = self.roles.is_prior(factor), factor.variable.span
        products = [*find_matrix_products(node) for node in factor.expressions]
        takes_vector = not self._is_scalar_normal(factor, call, products) and family.takes_arrays
        has_outputs = any(self._has_outputs(product, takes_vector) for product in products)
        if not takes_vector:
            if has_outputs:
                self._bind_outputs(name, position, call, span)
            return
        event = Dimension(Kind.COMPONENTS if family.gaussian else Kind.LEVELS)
        event.size = self.statements.lengths.get(name)
        if family.gaussian and products and not has_outputs:
            self._bind_whole_sample(factor, call)
            return
        if family.shape == "covariance":
            first = max(position - 1, 0) if is_prior else position
            event.kind = Kind.COMPONENTS
            for offset in (0, 1):
                self._bind(name, first + offset, event, span, rank=first + 2)
        elif family.shape == "scalar":
            self._categories[name] = event
            event.is_numeric = isinstance(_get_vector_node(call.arguments[0]), tree.Collection)
            uses = self.scope.get_names(self.scope.get_uses(factor))
            is_conditional = self.scope.get_labels(factor) or uses & self.roles.observed
            if is_conditional and len(self.dimensions[name]) == 1:
                self.levels.setdefault(name, event)
                self._encoded.add(name)
        elif is_prior or not self._rows or len(self.dimensions[name]) == position:
            self._bind(name, position, event, span, rank=position + 1)
        for passed in call.arguments:
            self._bind_argument(passed, event)

    def _is_scalar_normal(
        self, factor: FactorStatement, call: FamilyCall, products: list[tree.Apply]
    ) -> bool:
        """Record whether a normal with covariance v*I is that of a regression or of each entry."""
        if not call.family.gaussian or get_identity_scale(call.arguments[-1].node) is None:
            return False
        name = self.scope.get_name(factor.variable)
        if products or (self.roles.is_prior(factor) and self.dimensions[name]):
            self.elementwise.add(id(factor))
        return id(factor) in self.elementwise

    def _has_outputs(self, product: tree.Apply, takes_vector: bool) -> bool:
        """Whether the coefficients of `product` are a matrix, so that its value is a vector."""
        name = getattr(product.arguments[1], "name", "")
        is_declared = any(name == matrix.name for matrix in self.statements.matrices)
        return product.function == MATVEC or is_declared or (takes_vector and name[0].isupper())

    def _bind_outputs(self, name: str, position: int, call: FamilyCall, span: Span) -> None:
        """Bind a scalar family that applies to each column of the response `name`."""
        event = Dimension(Kind.COMPONENTS)
        self._bind(name, position, event, span, rank=position + 1)
        for passed in call.arguments:
            if passed.node and find_matrix_products(passed.node):
                self._bind_vector(passed.node, event)

    def _bind_whole_sample(self, factor: FactorStatement, call: FamilyCall) -> None:
        """Bind y ~ MVNormal(X*beta, V), whose one draw is the vector of all rows."""
        covariance = call.arguments[1]
        assert covariance.node is not None
        matrix = get_symbol(split_matrix(covariance.node)[0])
        if self.scope.get_spelling(factor.variable).subscripts or not matrix:
            hint = "for one mean in each row write Normal; for several outputs declare `matrix B`"
            message = "the mean of this multivariate normal is not a vector"
            raise DeriveError(message, span=call.span, hint=hint)
        name = self.scope.get_name(matrix)
        if name in self.roles.parameters:
            message = f"the n × n covariance {name} cannot be estimated from one vector"
            hint = f"add known {name}; for several outputs, declare the coefficients a matrix"
            raise DeriveError(message, span=matrix.span, hint=hint)
        self._bind_argument(covariance, self._rows[0])

    def _bind_argument(self, passed: BoundArgument, event: Dimension) -> None:
        if passed.node is None or passed.slot.shape == "scalar":
            return
        if passed.slot.shape != "covariance":
            self._bind_vector(_get_vector_node(passed), event)
        elif get_identity_scale(passed.node) is None:
            matrix = tree.strip_groups(split_matrix(passed.node)[0])
            if isinstance(matrix, tree.Symbol):
                self._bind_trailing(matrix, event, event)
            elif isinstance(matrix, tree.Collection):
                self._bind_vector(matrix, event)

    def _bind_vector(self, node: tree.Node, event: Dimension) -> None:
        """Make `event` the last dimension of one array in each term of `node`."""
        match node := tree.strip_groups(node):
            case tree.Symbol() if self.scope.find_uses([node]):
                self._bind_trailing(node, event)
            case tree.Collection(items):
                event.unify(Dimension(event.kind, size=len(items)), "this vector", node.span)
            case tree.Apply(function, (rows, coefficients)) if function in (DOT, MATVEC):
                columns = self._bind_columns(rows)
                order = (columns, event) if function == DOT else (event, columns)
                self._bind_trailing(coefficients, *order)
            case tree.Add(parts) | tree.Apply(_, parts) | tree.Call(_, parts):
                for part in parts:
                    self._bind_vector(part, event)
            case tree.Negate(part) | tree.Divide(part) | tree.Power(part):
                self._bind_vector(part, event)
            case tree.Multiply(factors):
                self._bind_vector(self._find_vector_factor(factors, node.span), event)

    def _find_vector_factor(self, factors: tuple[tree.Node, ...], span: Span) -> tree.Node:
        scope = self.scope
        drawn = scope.get_names(factor.variable for factor in self.roles.likelihood)
        names = [(factor, scope.get_names(scope.find_uses([factor]))) for factor in factors]
        for candidates in (
            [factor for factor in factors if find_matrix_products(factor)],
            [f for f in factors if get_symbol(f) and self._is_history(f, drawn)],
            [factor for factor, used in names if used - self.roles.observed],
            [factor for factor, used in names if used],
        ):
            if len(candidates) == 1:
                return candidates[0]
        hint = "multiply one vector by numbers or data, or declare a factor with `matrix`"
        raise DeriveError("could not infer which factor is the vector", span=span, hint=hint)

    def _is_history(self, node: tree.Node, drawn: set[str]) -> bool:
        spelling = self.scope.get_spelling(node)
        return spelling.name in drawn and bool(spelling.lag)

    def _bind_products(self, factor: FactorStatement) -> None:
        """Bind each product that no vector context has bound: its coefficients are a vector."""
        for product in (*find_matrix_products(node) for node in factor.expressions):
            rows, coefficients = product.arguments
            if not any(span == coefficients.span for _, _, span in self._ranks):
                self._bind_trailing(coefficients, self._bind_columns(rows))

    def _bind_columns(self, rows: tree.Node) -> Dimension:
        columns = Dimension(Kind.COLUMNS)
        self._bind_trailing(rows, columns)
        return columns

    def _bind_trailing(self, node: tree.Node, *trailing: Dimension) -> None:
        """Bind the dimensions of `node` that follow its subscripts."""
        spelling = self.scope.get_spelling(node)
        start = len(self._get_subscripts(spelling))
        if not self._rows and spelling.indices and isinstance(spelling.subscripts[-1], Index):
            start -= not self.dimensions[spelling.name] and len(trailing) == 1  # Multinomial(p_k)
        for position, dimension in enumerate(trailing, start):
            self._bind(spelling.name, position, dimension, node.span, start + len(trailing))

    def _bind_symbols(self, nodes: Iterable[tree.Node]) -> int:
        """Bind the subscripts of each of `nodes`, and return how many the first has."""
        counts = [self._bind_subscripts(self.scope.get_spelling(node), node.span) for node in nodes]
        return counts[0] if counts else 0

    def _get_subscripts(self, spelling: Spelling) -> tuple[Index | Spelling | Dimension, ...]:
        is_implicit = spelling.name in self.roles.observed and not spelling.subscripts
        return tuple(self._rows) if is_implicit else spelling.subscripts

    def _bind_subscripts(self, spelling: Spelling, span: Span) -> int:
        name, subscripts = spelling.name, self._get_subscripts(spelling)
        if spelling.labels and name in self.roles.observed:
            message = f"{name} is data, and cannot be indexed by labels"
            raise DeriveError(message, span=span, hint=f"for a constant, write known {name}")
        for position, subscript in enumerate(subscripts):
            if isinstance(subscript, Spelling):
                self._bind_subscripts(subscript, span)
                self._encoded.add(subscript.name)
                subscript = self.levels.setdefault(subscript.name, Dimension(Kind.LEVELS))
            elif isinstance(subscript, Index):
                if subscript.lag and (position or name not in self.roles.observed):
                    message = "only the first index of data can have a lag"
                    raise DeriveError(message, span=span)
                subscript = self._get_index(subscript.letter)
            self._bind(name, position, subscript, span)
        return len(subscripts)

    def _get_index(self, letter: str) -> Dimension:
        if letter not in self._indices:
            self._indices[letter] = Dimension(Kind.ROWS, letter, self.statements.sizes.get(letter))
        return self._indices[letter]

    def _bind(
        self, name: str, position: int, dimension: Dimension, span: Span, rank: int | None = None
    ) -> None:
        """Unify dimension `position` of `name`. If `rank` is given, the array must have it."""
        dimensions = self.dimensions[name]
        if rank is not None:
            self._ranks.append((name, rank, span))
        if position < len(dimensions):
            dimensions[position].unify(dimension, name, span)
        else:
            dimensions.append(dimension)

    def _unify_categories(self) -> None:
        """Give a drawn label the categories of its own distribution as its levels."""
        for factor in self.roles.likelihood:
            name = self.scope.get_name(factor.variable)
            if series := self.roles.initial_states.get(name):
                self.levels[name] = self.levels[series]
            if name not in self.levels:
                continue
            family = (
                get_family_call(factor.distribution).family if isinstance(factor, Draw) else None
            )
            if family and family.name == "Bernoulli":
                self._categories[name] = Dimension(Kind.LEVELS, size=2, is_numeric=True)
            if name in self._categories:
                self.levels[name].unify(self._categories[name], name, factor.span)
            elif name in self._encoded:
                message = f"{name} is used as a label, but this distribution makes it a number"
                hint = "draw labels from Bernoulli or Categorical"
                raise DeriveError(message, span=factor.span, hint=hint)

    def _unify_cases(self) -> None:
        """Give the label of `x | y=0` one level for each value that has a case."""
        cases = [*factor.cases for factor in self.roles.likelihood]
        for case in cases:
            name = self.scope.get_name(case.label)
            values = {each.value for each in cases if self.scope.get_name(each.label) == name}
            size = self.levels[name].root.size
            expected = set(range(size if isinstance(size, int) else len(values)))
            if (name in self._categories or name in self._encoded) and values != expected:
                message = f"{name} needs one case for each of 0 to {max(expected)}"
                raise DeriveError(message, span=case.label.span)
            numbered = Dimension(Kind.LEVELS, size=len(values), is_numeric=True)
            self.levels[name].unify(numbered, name, case.label.span)

    def _validate_ranks(self) -> None:
        for name, rank, span in self._ranks:
            if len(self.dimensions[name]) != rank:
                actual = len(self.dimensions[name])
                message = f"{name} has {rank} {'axis' if rank == 1 else 'axes'} here"
                raise DeriveError(f"{message}, but {actual} elsewhere", span=span)
        for node in (*iter_symbols(bound) for bound in self.statements.bounds):
            name, subscripts = self.scope.get_spelling(node)
            if name in self.dimensions and len(subscripts) > len(self.dimensions[name]):
                raise DeriveError(f"{name} has too many subscripts here", span=node.span)


def _get_vector_node(passed: BoundArgument) -> tree.Node:
    assert passed.node is not None
    return tree.strip_groups(get_logits(passed.node) or passed.node)
