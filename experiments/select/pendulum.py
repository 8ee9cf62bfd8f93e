"""`lightsac select` on an episodic log of random actions, with policies that the command line trained."""

import argparse
import contextlib
import io
import json
from pathlib import Path

import numpy as np
from cases import GAMMA, HORIZON, Act
from scipy.stats import spearmanr

import lightsac
from lightsac.__main__ import main
from lightsac.datasets import sources

DATA = "local/pendulum-random"
# Four algorithms, stopped early and late.
POLICIES = {"bc": (200,), "cql": (300, 1500, 2500, 5000), "iql": (1000, 5000), "td3_bc": (1000, 5000)}


def output(*arguments: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(list(arguments))
    return text.getvalue()


def train(algo: str, steps: int, folder: Path) -> str:
    run = folder / f"{algo}-{steps}"
    settings = [f"algo={algo}", f"data={DATA}", "net.hidden=[64,64]", "algo.lr=1e-3"]
    if not (run / "results.json").exists():
        common = [f"steps={steps}", "eval.episodes=0", "compile=false", f"run_dir={run}"]
        output(*(["experiment=quickstart"] if algo == "cql" else settings), *common)
    return str(run)


def true_return(act: Act, starts: np.ndarray) -> float:
    """Pendulum-v1's equations, for all start states at once and without its time limit."""
    angle, speed, total = np.arctan2(starts[:, 1], starts[:, 0]), starts[:, 2], 0.0
    for time in range(HORIZON):
        torque = act(np.stack([np.cos(angle), np.sin(angle), speed], 1))[:, 0]
        cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
        total -= GAMMA**time * cost.mean()
        speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        angle = angle + 0.05 * speed
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("runs/select"), help="for the policies")
    folder = parser.parse_args().cache / "pendulum"
    runs = [train(algo, steps, folder) for algo, lengths in POLICIES.items() for steps in lengths]
    ranking = json.loads(output("select", *runs, "--json"))["policies"]

    log, rng = sources.resolve(DATA), np.random.default_rng(0)
    starts = log.observation[log.episode_starts()]
    logged = true_return(lambda observation: rng.uniform(-2, 2, (len(observation), 1)), np.tile(starts, (20, 1)))
    gains = [true_return(lightsac.load_policy(x["run"]).act, starts) - logged for x in ranking]
    print("| Policy | Gain [95% interval] | Verdict | True gain |\n|---|--:|---|--:|")
    for x, true in zip(ranking, gains, strict=True):
        gain = "{value:+.0f} [{low:+.0f}, {high:+.0f}]".format(**x["gain"])
        print(f"| {Path(x['run']).name} | {gain} | {x['verdict']} | {true:+.0f} |")
    print(f"\nThe log's true return: {logged:.0f}")
    print(f"Rank correlation: {spearmanr(-np.arange(len(gains)), gains).statistic:.2f}")
