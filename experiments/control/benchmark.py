"""Trains algo=sysid on each plant's log, runs `select` on it and on other controllers, and stores what is true."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import development
import held_out
import held_out_later
import numpy as np
import simulation
import summary
from plant import Plant, Retuned

import lightsac
from lightsac.__main__ import dispatch
from lightsac.core.errors import UserError

HERE = Path(__file__).parent
PLANTS = development.NARROW | held_out.NARROW | held_out_later.NARROW | development.OTHERS
GROUPS = {
    "development": development.NARROW,
    "held-out": held_out.NARROW,
    "later": held_out_later.NARROW,
    "others": development.OTHERS,
    "all": PLANTS,
}
# A learned policy for `select` to judge. It is not IQL at its best.
BRIEF_IQL = [
    "algo=iql",
    "steps=600",
    "algo.lr=3e-3",
    "algo.tau=0.05",
    "algo.beta=3",
    "algo.batch_size=128",
    "net.hidden=[32,32]",
]


def stored(file: Path, measure: Callable[[], Any]) -> Any:
    """A stored result is kept: delete it to measure again."""
    if not file.exists():
        text = json.dumps(measure())
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    return json.loads(file.read_text())


def references(name: str) -> dict[str, Any]:
    """The tunings of the plant's own controller, and what each is truly worth."""

    def measure() -> dict[str, Any]:
        plant = PLANTS[name]
        tunings = simulation.tune(plant)
        true = {label: simulation.truth(plant, Retuned(plant, tuning)) for label, tuning in tunings.items()}
        return {"tunings": tunings, "true": {"logged": simulation.truth(plant, None)} | true}

    return stored(HERE / "references" / f"{name}.json", measure)


def train(plant: Plant, folder: Path, label: str, settings: list[str]) -> dict[str, Any]:
    began = time.process_time()
    try:
        dispatch(["--config-dir", str(folder / "conf"), "experiment=plant", *settings, f"run_dir={folder / label}"])
    except UserError as error:
        return {"refused": str(error)}
    seconds = time.process_time() - began
    return {"seconds": round(seconds, 1), **simulation.truth(plant, lightsac.load_policy(folder / label))}


def select(name: str, folder: Path, learners: dict[str, list[str]], method: str) -> dict[str, Any]:
    """Its JSON without the sentences, beside the true figures of each policy."""
    plant, known = PLANTS[name], references(name)
    policies: dict[str, Any] = {label: Retuned(plant, tuning) for label, tuning in known["tunings"].items()}
    true = dict(known["true"])
    for label, settings in learners.items():
        found = trained(plant, folder, label, settings)
        if "refused" not in found:
            policies[label], true[label] = folder / label, found
    began = time.process_time()
    found = lightsac.select(policies, data=folder / "conf/experiment/plant.yaml", method=method).to_dict()
    found["pairs"] = [[x["run"], x["against"], x["verdict"]] for x in found["pairs"]]
    del found["remarks"]
    return found | {"seconds": round(time.process_time() - began, 1), "true": true}


def trained(plant: Plant, folder: Path, label: str, settings: list[str]) -> dict[str, Any]:
    return stored(folder / f"{label}.json", lambda: train(plant, folder, label, settings))


def run_case(name: str, seed: int, options: argparse.Namespace) -> None:
    plant, folder = PLANTS[name], options.runs / f"{name}-{seed}"
    true = references(name)["true"]
    if not (folder / "conf/experiment/plant.yaml").exists():
        simulation.write_log(plant, seed, folder)
    learners = {"iql": [*BRIEF_IQL, f"seed={seed}"]}
    if "sysid" in options.parts and name not in development.OTHERS:
        learners["sysid"] = settings = ["algo=sysid", f"seed={seed}", *options.set]
        found = stored(options.results / f"{name}-{seed}-sysid.json", lambda: trained(plant, folder, "sysid", settings))
        if "reward" in found:
            quiet, tuned = true["quiet"]["reward"], true["tuned"]["reward"]
            gains = (np.array([found["reward"], tuned]) - quiet) / abs(quiet)
            print(f"RESULT {name}-{seed}: sysid {gains[0]:+.1%}, tuned {gains[1]:+.1%}, {found}", flush=True)
        else:
            print(f"RESULT {name}-{seed}: {found}", flush=True)
    if "select" in options.parts:
        stored(options.results / f"{name}-{seed}-select.json", lambda: select(name, folder, learners, options.method))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=[*GROUPS, *PLANTS], default=["all"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[20], help="lower ones served development")
    parser.add_argument("--parts", nargs="*", choices=["sysid", "select"], default=["sysid", "select"])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for algo=sysid")
    parser.add_argument("--method", default="auto", help="of select")
    parser.add_argument("--runs", type=Path, default=Path("runs/control"), help="for the logs and the policies")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    options = parser.parse_args()
    for seed in options.seeds:
        for group in options.plants:
            for name in GROUPS.get(group, [group]):
                run_case(name, seed, options)
    summary.show(options.results)
