"""Record sb3-contrib's CrossQ and TQC updates, with a learned temperature, in the form that traces.py describes.

Run it with a Python that has sb3-contrib: python experiments/peers/record_sb3_contrib.py tests/traces
"""

from importlib.metadata import version
from typing import Any
from unittest import mock

import gymnasium as gym
import torch
import traces
from sb3_contrib import TQC, CrossQ
from sb3_contrib.common.torch_layers import BatchRenorm1d
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import nn
from traces import SETTINGS, Weights, affine, layers_of

ALPHA = 0.3


class Spaces(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (traces.OBSERVATIONS,))
    action_space = gym.spaces.Box(-1, 1, (traces.ACTIONS,))


def make(kind: Any, network: dict[str, Any], **settings: Any) -> Any:
    network |= {"net_arch": [traces.WIDTH] * 2, "optimizer_class": torch.optim.SGD, "optimizer_kwargs": {}}
    settings |= {"learning_rate": SETTINGS["lr"], "gamma": SETTINGS["gamma"], "ent_coef": f"auto_{ALPHA}"}
    model = kind("MlpPolicy", Spaces(), buffer_size=1, policy_kwargs=network, device="cpu", **settings)
    model.ent_coef_optimizer = torch.optim.SGD([model.log_ent_coef], SETTINGS["lr"])
    model.set_logger(Logger(None, []))
    traces.randomise([model.policy], seed=1)
    return model


def policy_head(name: str, model: Any) -> Weights:
    heads = affine(name, (model.actor.mu, model.actor.log_std))
    return {key: [tuple(x)] for key, x in heads.items()} | {"temperature.log_alpha": [model.log_ent_coef.data]}


def crossq() -> tuple[Any, Weights, dict[str, Any]]:
    """In nine updates the policy sees three batches and the critics nine. All but the first two are renormalised."""
    model = make(CrossQ, {"renorm_warmup_steps": 1})  # which it counts from 0
    weights = policy_head("policy.mlp.output", model)
    for name, members in {"policy": [model.actor.latent_pi], "critic": model.critic.q_networks}.items():
        for depth, layers in enumerate(layers_of(members, nn.Linear)):
            weights |= affine(f"{name}.mlp." + (f"trunks.0.{3 * depth + 1}" if depth < 2 else "output"), layers)
        for depth, norms in enumerate(layers_of(members, BatchRenorm1d)):
            names = {"weight": "scale", "bias": "bias", "mean": "ra_mean", "variance": "ra_var", "batches": "steps"}
            for ours, theirs in names.items():
                weights[f"{name}.mlp.trunks.0.{3 * depth}.{ours}"] = [getattr(x, theirs).data for x in norms]
            for norm in norms if name == "critic" else ():  # far from the batch's, so that each clip acts somewhere
                norm.ra_mean[0], norm.ra_var[0], norm.ra_var[1] = 1.5, 0.02, 30
    trunk = {"_target_": "lightsac.nets.trunks.RenormalisedMLP", "warm_up": 2}
    net = {"hidden": [traces.WIDTH] * 2, "critic_hidden": None, "trunk": trunk}
    return model, weights, {"updates": 9, "net": net, "alpha_loss": "log", "alpha_optimizer": None}


def tqc() -> tuple[Any, Weights, dict[str, Any]]:
    model = make(TQC, {"n_quantiles": 3}, tau=0.2, top_quantiles_to_drop_per_net=1)
    weights = policy_head("policy.mlp.layers.2", model)
    critics = {name: getattr(model, name).q_networks for name in ("critic", "critic_target")}
    for name, members in (critics | {"policy": [model.actor.latent_pi]}).items():
        for depth, layers in enumerate(layers_of(members, nn.Linear)):
            weights |= affine(f"{name}.mlp.layers.{depth}", layers)
    net = {"hidden": [traces.WIDTH] * 2}
    return model, weights, {"updates": 4, "net": net, "tau": 0.2, "quantiles": 3, "dropped_quantiles": 1}


def record(model: Any, weights: Weights, settings: dict[str, Any]) -> dict[str, Any]:
    log = {name: torch.from_numpy(x) for name, x in traces.two_episodes().items()}
    columns = [log[name] for name in ("observation", "action", "next_observation")]
    batch = ReplayBufferSamples(*columns, dones=log["terminated"][:, None], rewards=log["reward"][:, None])
    before = traces.snapshot(weights)
    with (
        mock.patch("torch.distributions.normal._standard_normal", return_value=log["noise"]),
        mock.patch.object(model.replay_buffer, "sample", return_value=batch),
    ):
        model.train(settings["updates"], traces.ROWS)
    source = f"sb3-contrib {version('sb3-contrib')}"
    return {"source": source, "settings": SETTINGS | settings, "before": before, "after": traces.snapshot(weights)}


if __name__ == "__main__":
    folder = traces.traces_folder(__doc__)
    for recipe in (crossq, tqc):
        traces.write(folder / f"{recipe.__name__}.json", record(*recipe()))
