"""Builders of a `Factor` from a scalar family, a vector family or a typed formula."""
