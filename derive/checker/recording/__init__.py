"""What a relation adds to the context, once it has its verdict."""
