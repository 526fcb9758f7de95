"""The steps that derive each inference result."""
