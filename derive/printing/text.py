"""Sentences and formulas as plain text, for error messages and comments."""

from derive.display import Math, Sentence
from derive.printing.printer import format_sentence, latex
from derive.syntax.unicode import to_plain_text, to_unicode


def format_text(sentence: Sentence) -> str:
    return to_plain_text(format_sentence(sentence))


def format_unicode(math: Math) -> str:
    return to_unicode(latex(math))
