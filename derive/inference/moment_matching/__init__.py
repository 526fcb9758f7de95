"""The method of moments, and its comparison with maximum likelihood."""
