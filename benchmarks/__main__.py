"""Run the named benchmarks, or all of them, and print a Markdown table for each."""

import sys
from collections.abc import Iterable
from importlib import import_module

TOPICS = ("derivation", "checking", "fitting", "latent", "losses", "tables", "outputs", "growth")


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(topics: list[str]) -> None:
    if not set(topics) <= set(TOPICS):
        sys.exit(f"usage: python -m benchmarks [{' '.join(TOPICS)}]")
    for topic in topics or TOPICS:
        print(f"\n## {topic}\n")
        for count, row in enumerate(import_module(f"benchmarks.{topic}").run()):
            cells = row.format_cells()
            if not count:
                print_row(cells)
                print_row(["---"] * len(cells))
            print_row(cells.values())


if __name__ == "__main__":
    main(sys.argv[1:])
