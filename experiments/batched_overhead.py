"""Where collecting from 1,024 batched environments spends its CPU time: python experiments/batched_overhead.py

It times whole collection steps of SAC at its default size, and inside them the simulator's `step` and the policy.
The rest is checking, storing and bookkeeping. It needs the envpool extra, and array-api-compat.
"""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch

import lightsac

COPIES = 1024
TASKS: dict[str, tuple[Any, int]] = {  # with the steps to time
    "Gymnasium's CartPole": ({"id": "CartPole-v1", "batched": True, "count": COPIES}, 500),
    "the same, as tensors": (lambda: gym.wrappers.vector.NumpyToTorch(gym.make_vec("CartPole-v1", COPIES)), 500),
    "EnvPool's HalfCheetah": ({"id": "envpool/HalfCheetah-v5", "batched": True, "count": COPIES}, 25),
}


def seconds_spent(env: Any, steps: int) -> Counter[str]:
    data = lightsac.ReplayDataModule(env, learning_starts=0, seed=0)
    data.learner = lightsac.SAC(data.spec, compile=False)
    data.check(data.learner)
    data.allocate(torch.device("cpu"))
    data.collect()
    collector: Any = data.collector
    spent: Counter[str] = Counter()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.process_time()
            results = function(*arguments)
            spent[name] += time.process_time() - start
            return results

        return call

    collector.envs.env.step = timed("simulator", collector.envs.env.step)
    collector._choose = timed("policy", collector._choose)
    collect = timed("all", data.collect)
    for _ in range(steps):
        collect()
    data.teardown("fit")
    return spent


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Simulator | CPU ms a step | The simulator | The policy | The rest |\n|---|--:|--:|--:|--:|")
    for name, (env, steps) in TASKS.items():
        spent = seconds_spent(env, steps)
        parts = spent["simulator"], spent["policy"], spent["all"] - spent["simulator"] - spent["policy"]
        print(f"| {name} | {1000 * spent['all'] / steps:.1f} |", *(f"{x / spent['all']:.1%} |" for x in parts))
