"""A line of LaTeX on a page: how wide it is, where it breaks, and its picture."""
