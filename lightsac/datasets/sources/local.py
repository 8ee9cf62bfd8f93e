"""Datasets that need no network: generated on first use, and cached as ordinary Minari datasets."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from lightsac.core.errors import notice
from lightsac.datasets.log import Log
from lightsac.datasets.sources import minari_cache
from lightsac.datasets.sources.minari_write import write

Name = Literal["hopper-medium", "pendulum-random"]
STEPS = 100_000
HOPPER_POLICY = Path(__file__).with_name("hopper_policy.ckpt")


def load(name: Name) -> Log:
    dataset_id = f"lightsac/{name}-v0"
    with minari_cache.locked(dataset_id):
        if not minari_cache.is_cached(dataset_id):
            notice(f"Generating {dataset_id} ({STEPS:,} steps). It is cached for later runs.")
            _generate(name, dataset_id)
    return replace(minari_cache.read(dataset_id), source="local")


def _generate(name: str, dataset_id: str) -> None:
    from lightsac.datasets.recording import record
    from lightsac.envs.factory import EnvFactory
    from lightsac.policy.trained import load_policy

    if name == "hopper-medium":
        log = record(EnvFactory("Hopper-v5"), load_policy(HOPPER_POLICY), seed=0, steps=STEPS, greedy=False)
        write(
            log,
            dataset_id,
            "Sampled actions of a SAC policy that hops and then falls (experiment=hopper-behaviour).",
        )
    else:
        write(record(EnvFactory("Pendulum-v1"), None, seed=0, steps=STEPS), dataset_id, "Uniformly random actions.")
