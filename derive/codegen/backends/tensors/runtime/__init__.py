"""Helpers that are copied into exported files. They are read as text, and never imported."""
