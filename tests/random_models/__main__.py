"""Compare derive with numerical oracles on random models. Exit with 1 on any disagreement."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .oracles import Status
from .runner import check_seed, get_overall_status


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.random_models", description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="number of models")
    parser.add_argument("--seed", type=int, default=0, help="seed of the first model")
    parser.add_argument("--jobs", type=int, default=1, help="number of processes")
    parser.add_argument("--indexed", action="store_true", help="models with indexed parameters")
    parser.add_argument(
        "--verbose", action="store_true", help="also print refused and undecided checks"
    )
    options = parser.parse_args(arguments)
    if options.count < 1 or options.jobs < 1 or options.seed < 0:
        parser.error("--count and --jobs must be positive, and --seed must be non-negative")
    return options


def main(arguments=None):
    options = parse_arguments(arguments)
    seeds = range(options.seed, options.seed + options.count)
    printed = set(Status) - {Status.AGREED} if options.verbose else {Status.DISAGREED}
    counts = defaultdict(Counter)
    with ProcessPoolExecutor(options.jobs) as pool:
        check = partial(check_seed, indexed=options.indexed)
        reports = (pool.map if options.jobs > 1 else map)(check, seeds)
        for seed, (text, results) in zip(seeds, reports, strict=True):
            counts["models"][get_overall_status(results)] += 1
            for name, (status, detail) in results.items():
                counts[name][status] += 1
                if status in printed:
                    print(f"seed {seed}: {text}\n  {name} {status}: {detail}", flush=True)
    print(" " * 16 + "".join(f"{status:>11}" for status in Status))
    for name, row in counts.items():
        print(f"{name:16}" + "".join(f"{row[status]:11}" for status in Status))
    return int(counts["models"][Status.DISAGREED] > 0)


if __name__ == "__main__":
    sys.exit(main())
