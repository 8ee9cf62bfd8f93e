"""Time lightsac, Stable-Baselines3, SBX, RLtools and d3rlpy in turn, on the same work and the same cores.

Each runs its whole training loop with logging on. After a warm-up they take turns of about a second,
and a ratio is the median over those rounds.
The matmul share is the algorithm's own matrix arithmetic per second, over this machine's measured rate.
CQL's kernel avoids much of that arithmetic, so its share can pass 100%.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from cases import CASES
from dataset import write_dataset
from measure import HERE, OURS, Bench
from results import as_markdown, case_rows, merged, processor
from venvs import REQUIREMENTS, peer_python

from lightsac.core.errors import UserError


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=CASES, default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="cores that each contender is pinned to")
    parser.add_argument("--only", nargs="+", choices=CASES["cpu"], default=list(CASES["cpu"]), help="the cases to run")
    parser.add_argument("--rounds", type=int, default=20, help="turns that each contender takes")
    parser.add_argument("--venvs", type=Path, default=HERE / ".venv", help="where peers are installed")
    for library in REQUIREMENTS:
        parser.add_argument(f"--{library}-python", metavar="PYTHON", help=f"a Python that has {library}")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="more lightsac settings")
    parser.add_argument("--out", type=Path, default="runs/benchmark", help="gets speed.md, where other cases stay")
    return parser.parse_args()


def pick_cores(threads: int) -> list[int]:
    if not hasattr(os, "sched_setaffinity"):
        raise UserError("The benchmark pins each contender to its cores, which needs Linux.")
    allowed = sorted(os.sched_getaffinity(0))
    if not 1 <= threads <= len(allowed):
        raise UserError(f"--threads {threads} cannot be met. Give a number from 1 to {len(allowed)}.")
    return allowed[-threads:]


def find_python(library: str, args: argparse.Namespace) -> Path:
    if (given := getattr(args, f"{library}_python")) is None:
        return peer_python(library, args.venvs, args.device)
    if (found := shutil.which(given)) is None:
        raise UserError(f"--{library}-python {given} is no program. Give the path of a Python with {library}.")
    return Path(found)


def measure_all(bench: Bench, names: list[str]) -> dict[str, Any]:
    rates, measured = [bench.matmul_rate()], {}
    for name in names:
        print(f"Timing {name}", file=sys.stderr)
        measured[name] = bench.measure(name)
        rates.append(bench.matmul_rate())
    cases = CASES[bench.device]
    return {
        "processor": processor(bench.device),
        "device": bench.device,
        "threads": len(bench.cores),
        "rounds": bench.rounds,
        "overrides": bench.overrides,
        "matmul_gflops": max(rates) / 1e9,
        "rows": [row for name, runs in measured.items() for row in case_rows(name, cases[name], runs, max(rates))],
    }


def main(args: argparse.Namespace) -> None:
    if args.rounds < 2:
        raise UserError(f"--rounds {args.rounds} gives no spread. Give 2 or more.")
    cores, cases = pick_cores(args.threads), CASES[args.device]
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {args.out}: {error.strerror}. Give another --out.") from error
    peers = {contender.library for name in args.only for contender in cases[name].contenders} - OURS
    pythons = {library: find_python(library, args) for library in sorted(peers)}
    with tempfile.TemporaryDirectory(prefix="lightsac-benchmark-") as scratch:
        write_dataset(dataset := Path(scratch) / "hopper-shaped.hdf5")
        results = measure_all(Bench(args.device, cores, pythons, args.set, dataset, args.rounds), args.only)
    stored = args.out / "speed.json"
    tables = merged(json.loads(stored.read_text()) if stored.exists() else [], results)
    stored.write_text(json.dumps(tables, indent=2) + "\n")
    (args.out / "speed.md").write_text("\n".join(map(as_markdown, tables)))
    print(as_markdown(results))


if __name__ == "__main__":
    try:
        main(parse())
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
