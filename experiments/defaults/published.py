"""The plain command at the lengths for which others have published a return: python experiments/defaults/published.py

Each finished seed is added to published.csv, and is not run again. With --commit, it is also committed.
"""

import argparse
import itertools

from benchmark import run_once
from recorded import PUBLISHED_CURVES, run_quietly
from table import write_table
from tasks import ALGORITHMS, PUBLISHED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    parser.add_argument("--libraries", nargs="+", choices=["lightsac", "sb3"], default=["lightsac"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--commit", action="store_true")
    args = parser.parse_args()
    run_quietly()

    for seed, (algo, task, _), library in itertools.product(args.seeds, PUBLISHED, args.libraries):
        if algo in args.algos:
            run_once(PUBLISHED_CURVES, library, algo, task, seed, args.commit)
    write_table()


if __name__ == "__main__":
    main()
