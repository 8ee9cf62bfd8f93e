"""Record the updates of Stable-Baselines3's PPO, TD3 and DQN, and of sb3-contrib's QR-DQN, as traces.py describes.

Run it with a Python that has both: python experiments/peers/record_sb3.py tests/traces
"""

from importlib.metadata import version
from typing import Any
from unittest import mock

import gymnasium as gym
import torch
import traces
from record_sb3_contrib import Spaces
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, PPO, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples
from torch import nn
from traces import ROWS, SETTINGS, Weights, affine, layers_of

UPDATES, TAU, CHOICES, QUANTILES = 4, 0.2, 3, 5
LOG = {name: torch.from_numpy(x) for name, x in traces.two_episodes().items()}
CHOSEN = torch.arange(ROWS)[:, None] % CHOICES
NET = {"hidden": [traces.WIDTH] * 2}


class DiscreteSpaces(Spaces):
    action_space = gym.spaces.Discrete(CHOICES)


def make(kind: Any, env: gym.Env, network: dict[str, Any] | None = None, **settings: Any) -> Any:
    shared = {"net_arch": NET["hidden"], "optimizer_class": torch.optim.SGD, "optimizer_kwargs": {}}
    settings |= {"learning_rate": SETTINGS["lr"], "gamma": SETTINGS["gamma"]}
    model = kind("MlpPolicy", env, policy_kwargs=shared | (network or {}), device="cpu", **settings)
    model.set_logger(Logger(None, []))
    traces.randomise([model.policy], seed=1)
    return model


def weights_of(networks: dict[str, list[nn.Module]]) -> Weights:
    weights: Weights = {}
    for name, members in networks.items():
        for depth, layers in enumerate(layers_of(members, nn.Linear)):
            weights |= affine(f"{name}.mlp.layers.{depth}", layers)
    return weights


def replaying(model: Any, action: torch.Tensor) -> Any:
    columns = LOG["observation"], action, LOG["next_observation"], LOG["terminated"][:, None], LOG["reward"][:, None]
    return mock.patch.object(model.replay_buffer, "sample", return_value=ReplayBufferSamples(*columns))


def td3() -> dict[str, Any]:
    model = make(TD3, Spaces(), buffer_size=1, tau=TAU, target_policy_noise=0.4)
    networks = {"policy": [model.actor], "policy_target": [model.actor_target]}
    weights = weights_of(networks | {name: getattr(model, name).q_networks for name in ("critic", "critic_target")})
    before = traces.snapshot(weights)
    noise = mock.patch.object(torch.Tensor, "normal_", lambda self, mean, std: std * LOG["noise"])
    with replaying(model, LOG["action"]), noise:
        model.train(UPDATES, ROWS)
    settings = {"updates": UPDATES, "tau": TAU, "target_noise": 0.4}
    return {"settings": settings, "before": before, "after": traces.snapshot(weights)}


def q_learning(model: Any, network: nn.Module, target: nn.Module, settings: dict[str, Any]) -> dict[str, Any]:
    """The target is copied after every second update, as if each came with one environment step."""
    weights = weights_of({"policy": [network], "policy_target": [target]})
    before = traces.snapshot(weights)
    with replaying(model, CHOSEN):
        for _ in range(UPDATES):
            model.train(1, ROWS)
            model._on_step()
    settings |= {"updates": UPDATES, "tau": 1, "target_interval": 2, "double": False, "dueling": False}
    trace = {"settings": settings, "chosen": CHOSEN[:, 0].tolist()}
    return trace | {"before": before, "after": traces.snapshot(weights)}


def dqn() -> dict[str, Any]:
    model = make(DQN, DiscreteSpaces(), buffer_size=1, target_update_interval=2, max_grad_norm=0.3)
    return q_learning(model, model.q_net, model.q_net_target, {"max_grad_norm": 0.3})


def qr_dqn() -> dict[str, Any]:
    model = make(QRDQN, DiscreteSpaces(), {"n_quantiles": QUANTILES}, buffer_size=1, target_update_interval=2)
    return q_learning(model, model.quantile_net, model.quantile_net_target, {"quantiles": QUANTILES})


def ppo() -> dict[str, Any]:
    """Its gradient is not clipped, since lightsac clips each network's apart. The advantages are taken as given."""
    settings = {"n_epochs": UPDATES, "ent_coef": 0.05, "max_grad_norm": 1e9, "normalize_advantage": False}
    model = make(PPO, Spaces(), {"activation_fn": nn.ReLU}, **settings)
    policy, bodies = model.policy, model.policy.mlp_extractor
    actor = nn.Sequential(bodies.policy_net, policy.action_net)
    critic = nn.Sequential(bodies.value_net, policy.value_net)
    weights = weights_of({"policy": [actor], "value": [critic]}) | {"policy.spread": [policy.log_std.data]}
    with torch.no_grad():
        value, log_prob, _ = policy.evaluate_actions(LOG["observation"], LOG["action"])
    moved = log_prob + 0.3 * LOG["noise"][:, 0]  # so that some rows are clipped
    extras = {"value": value[:, 0], "log_prob": moved, "advantage": LOG["noise"][:, 1], "return": LOG["reward"]}
    before = traces.snapshot(weights)
    batch = RolloutBufferSamples(LOG["observation"], LOG["action"], *extras.values())
    with mock.patch.object(model.rollout_buffer, "get", lambda size: [batch]):
        model.train()
    assert 0 < model.logger.name_to_value["train/clip_fraction"] < 1
    trace = {"settings": {"updates": UPDATES, "entropy_weight": 0.05, "max_grad_norm": None}}
    trace["extras"] = {name: traces.plain(x) for name, x in extras.items()}
    return trace | {"before": before, "after": traces.snapshot(weights)}


if __name__ == "__main__":
    folder = traces.traces_folder(__doc__)
    for recipe in (ppo, td3, dqn, qr_dqn):
        package = "sb3-contrib" if recipe is qr_dqn else "stable-baselines3"
        trace = {"source": f"{package} {version(package)}"} | recipe()
        trace["settings"] |= SETTINGS | {"net": NET}
        traces.write(folder / f"{recipe.__name__}.json", trace)
