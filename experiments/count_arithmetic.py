"""Count the matrix arithmetic in one update of each algorithm, with its default networks and Hopper's sizes.

python experiments/count_arithmetic.py
"""

from typing import Any

import gymnasium as gym
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import lightsac
from lightsac.core.batch import Batch, Observation
from lightsac.core.spec import Spec
from lightsac.nets import kernels

OBSERVATIONS, ACTIONS = 11, 3
SIMBA = {"trunk": lightsac.Simba, "policy_hidden": [128], "critic_hidden": [512, 512]}
CASES = [
    *((name, {}) for name in ("SAC", "TD3", "TQC", "CrossQ", "FlashSAC", "DEMMESAC", "BC", "TD3BC", "IQL", "ReBRAC")),
    *(("CQL", {"bc_steps": 0}), ("CalQL", {}), ("EDAC", {}), ("FQL", {}), ("SAC", {"net": SIMBA})),
]


class Products(TorchDispatchMode):
    """PyTorch's own counter fails on EDAC's gradient by the action."""

    flops = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.overloadpacket in (torch.ops.aten.bmm, torch.ops.aten.baddbmm):
            self.flops += 2 * args[-2].numel() * args[-1].shape[-1]
        return function(*args, **kwargs or {})


def flops_per_update(name: str, settings: dict) -> float:
    spec = Spec.from_spaces(gym.spaces.Box(-1, 1, (OBSERVATIONS,)), gym.spaces.Box(-1, 1, (ACTIONS,)))
    model = getattr(lightsac, name)(spec, **settings)
    rows, cycle = model.settings.batch_size, getattr(model.settings, "policy_interval", 1)
    state, action, number = (
        Observation(torch.randn(1, rows, OBSERVATIONS)),
        torch.rand(1, rows, ACTIONS),
        torch.ones(1, rows),
    )
    extras = {"next_action": action, "has_next_action": number, "return_to_go": number}
    batch = Batch(state, action, number[..., None], number[..., None], state, extras=extras)
    with Products() as counter:
        for model.updates in range(cycle):
            model.update(batch)
    return counter.flops / cycle


if __name__ == "__main__":
    kernels.ONEDNN = False  # so that every product is one of those two
    counts = [flops_per_update(*case) for case in CASES]
    for (name, settings), flops in zip(CASES, counts, strict=True):
        print(
            f"{name + ' with SimBa' * ('net' in settings):<16}{flops / 1e9:6.2f} GFLOP {flops / counts[0]:6.1f} × SAC"
        )
