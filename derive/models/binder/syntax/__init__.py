"""The text of a model as statements, still in syntax trees."""
