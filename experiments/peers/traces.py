"""What the recordings of whole networks share: one log, one draw of noise, and weights under lightsac's names.

A trace holds every weight and statistic `before` and `after` some plain SGD updates, each on the whole log and with
the same noise. Arrays have lightsac's layout: [member, input, output] for a matrix, and [member, 1, width] otherwise.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

OBSERVATIONS, ACTIONS, ROWS, WIDTH = 3, 2, 8, 4
SETTINGS = {"lr": 0.03, "gamma": 0.9}
Weights = dict[str, list[Any]]  # by lightsac's name, each member's array, or the arrays that lie side by side in it


def traces_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("traces", type=Path, help="the folder that gets the traces")
    return parser.parse_args().traces


def two_episodes() -> dict[str, np.ndarray]:
    """Both reach a true ending. `noise` is what every draw of an update gives."""
    rng = np.random.default_rng(0)
    states = rng.normal(size=(ROWS + 1, OBSERVATIONS))
    arrays = {
        "observation": states[:-1],
        "action": rng.uniform(-1, 1, (ROWS, ACTIONS)),
        "reward": rng.normal(size=ROWS),
        "next_observation": states[1:],
        "terminated": np.isin(np.arange(ROWS), [2, ROWS - 1]),
        "noise": rng.normal(size=(ROWS, ACTIONS)),
    }
    return {name: x.astype(np.float64).round(3).astype(np.float32) for name, x in arrays.items()}


def layers_of(members: list[nn.Module], kinds: Any) -> list[tuple[Any, ...]]:
    """For each layer of these kinds, its instance in each member."""
    return list(zip(*([x for x in member.modules() if isinstance(x, kinds)] for member in members), strict=True))


def affine(name: str, layers: tuple[Any, ...]) -> Weights:
    """Of a linear layer or a layer norm. These are views, so they follow the training."""
    return {f"{name}.weight": [x.weight.data.t() for x in layers], f"{name}.bias": [x.bias.data for x in layers]}


def randomise(networks: list[nn.Module], seed: int) -> None:
    """Targets too, so that they start apart from their networks."""
    rng = np.random.default_rng(seed)
    for parameter in (x for network in networks for x in network.parameters()):
        parameter.data.copy_(Tensor(rng.normal(0, 0.4, parameter.shape).round(3)))


def snapshot(weights: Weights) -> dict[str, list]:
    def joined(member: Any) -> np.ndarray:
        return np.hstack([np.atleast_2d(np.asarray(x)) for x in (member if isinstance(member, tuple) else [member])])

    return {name: plain(np.stack([joined(member) for member in members])) for name, members in weights.items()}


def plain(array: Any) -> list:
    return np.asarray(array, np.float64).round(7).tolist()


def write(path: Path, trace: dict[str, Any]) -> None:
    log = {name: plain(x) for name, x in two_episodes().items()}
    path.write_text(json.dumps(trace | {"noise": log.pop("noise"), "batch": log}, separators=(",", ":")) + "\n")
