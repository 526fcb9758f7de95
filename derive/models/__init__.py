"""The typed model, and the binder that builds it from text."""
