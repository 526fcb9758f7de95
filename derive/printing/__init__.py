"""Expressions and display nodes as a textbook sets them, in LaTeX that needs amsmath alone."""

from derive.printing.printer import Printer, format_lines, format_sentence, latex

__all__ = ["Printer", "format_lines", "format_sentence", "latex"]
