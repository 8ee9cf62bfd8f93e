"""Record d3rlpy's ReBRAC updates, in the form that traces.py describes. d3rlpy finds the next actions itself.

Run it with a Python that has d3rlpy: python experiments/peers/record_d3rlpy_rebrac.py tests/traces
"""

from typing import Any
from unittest import mock

import d3rlpy
import torch
import traces
from torch import nn
from traces import SETTINGS, Weights, affine, layers_of

HIDDEN = [traces.WIDTH] * 3
# Heavy penalties and a wide noise, so that each of them and both clips act on this log.
OWN = {"tau": 0.2, "policy_bc_weight": 0.3, "critic_bc_weight": 0.2, "target_noise": 0.8, "target_noise_clip": 0.7}
UPDATES = 4


def make() -> Any:
    algo = d3rlpy.algos.ReBRACConfig(
        actor_learning_rate=SETTINGS["lr"],
        critic_learning_rate=SETTINGS["lr"],
        actor_optim_factory=d3rlpy.optimizers.SGDFactory(),
        critic_optim_factory=d3rlpy.optimizers.SGDFactory(),
        actor_encoder_factory=d3rlpy.models.VectorEncoderFactory(HIDDEN),
        critic_encoder_factory=d3rlpy.models.VectorEncoderFactory(HIDDEN, use_layer_norm=True),
        gamma=SETTINGS["gamma"],
        tau=OWN["tau"],
        actor_beta=OWN["policy_bc_weight"],
        critic_beta=OWN["critic_bc_weight"],
        target_smoothing_sigma=OWN["target_noise"],
        target_smoothing_clip=OWN["target_noise_clip"],
    ).create(device="cpu:0")
    algo.create_impl((traces.OBSERVATIONS,), traces.ACTIONS)
    return algo


def record() -> dict[str, Any]:
    algo, log, weights = make(), traces.two_episodes(), Weights()
    own = algo.impl.modules
    networks = {"policy": [own.policy], "policy_target": [own.targ_policy]}
    networks |= {"critic": list(own.q_funcs), "critic_target": list(own.targ_q_funcs)}
    traces.randomise([member for members in networks.values() for member in members], seed=2)
    for name, members in networks.items():
        for kind, part in {nn.Linear: "layers", nn.LayerNorm: "norms"}.items():
            for depth, layers in enumerate(layers_of(members, kind)):
                weights |= affine(f"{name}.mlp.{part}.{depth}", layers)
    data = d3rlpy.dataset.MDPDataset(*(log[name] for name in ("observation", "action", "reward", "terminated")))
    steps = [data.transition_picker(episode, t) for episode in data.episodes for t in range(episode.transition_count)]
    before = traces.snapshot(weights)
    with mock.patch("torch.randn", return_value=torch.from_numpy(log["noise"])):
        for _ in range(UPDATES):
            algo.update(d3rlpy.dataset.TransitionMiniBatch.from_transitions(steps))
    settings = SETTINGS | OWN | {"updates": UPDATES, "net": {"hidden": HIDDEN}}
    source = f"d3rlpy {d3rlpy.__version__}"
    return {"source": source, "settings": settings, "before": before, "after": traces.snapshot(weights)}


if __name__ == "__main__":
    traces.write(traces.traces_folder(__doc__) / "rebrac.json", record())
