"""What a relation asserts: an identity, a step in solving, an estimate, and so on."""
