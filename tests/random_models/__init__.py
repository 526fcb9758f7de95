"""Random models with numerical oracles. `python -m tests.random_models --help` shows the usage."""
