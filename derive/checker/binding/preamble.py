"""A model that is given beside a document, as formulas that stand before its first."""

from derive.checker.extraction.document import Formula, Source
lazy from derive.models.binder import bind_model  # SymPy loads only if there is a model.
lazy from derive.printing import latex

EVERY_SECTION = -1


def build_model_formulas(text: str) -> list[Formula]:
    return [_build_formula(latex(factor.statement)) for factor in bind_model(text).factors]


def _build_formula(text: str) -> Formula:
    starts, ends = range(len(text)), range(1, len(text) + 1)
    return Formula(text, Source("the model", text), starts, ends, True, section=EVERY_SECTION)
