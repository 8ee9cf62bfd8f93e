"""Record what SBX's SimBa actor and critics compute, with weights in the form that traces.py describes.

Run it with a Python that has sbx-rl: python experiments/peers/record_sbx_simba.py tests/traces
"""

from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import traces
from sbx.common.policies import SimbaSquashedGaussianActor, SimbaVectorCritic
from traces import Weights

POLICY, CRITIC = [traces.WIDTH], [traces.WIDTH] * 2
BLOCK = {"LayerNorm_0": 0, "Dense_0": 1, "Dense_1": 3}


def random_weights(network: Any, *inputs: np.ndarray) -> Any:
    rng = np.random.default_rng(len(inputs))
    shapes = jax.eval_shape(network.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).round(3).astype(np.float32), shapes)


def renamed(name: str, own: dict[str, Any], blocks: int) -> Weights:
    """`own` has the member axis first. The policy's two heads lie side by side."""
    trunk = {"0": own["Dense_0"], f"{blocks + 1}": own["LayerNorm_0"]}
    for block in range(blocks):
        trunk |= {f"{block + 1}.{place}": own[f"SimbaResidualBlock_{block}"][part] for part, place in BLOCK.items()}
    layers = {f"trunks.0.{place}": layer for place, layer in trunk.items()}
    heads = [own[head] for head in ("Dense_1", "Dense_2") if head in own]
    layers["output"] = jax.tree.map(lambda *parts: np.concatenate(parts, -1), *heads)
    return {
        f"{name}.mlp.{place}.{'bias' if key == 'bias' else 'weight'}": list(members)
        for place, layer in layers.items()
        for key, members in layer.items()
    }


def record() -> dict[str, Any]:
    observation, action = map(traces.two_episodes().get, ("observation", "action"))
    actor, critic = SimbaSquashedGaussianActor(POLICY, traces.ACTIONS), SimbaVectorCritic(CRITIC)
    actor_weights, critic_weights = random_weights(actor, observation), random_weights(critic, observation, action)
    gaussian = actor.apply(actor_weights, observation).distribution
    weights = renamed("policy", jax.tree.map(lambda x: x[None], actor_weights["params"]), len(POLICY))
    weights |= renamed("critic", *critic_weights["params"].values(), len(CRITIC))
    return {
        "source": f"sbx-rl {version('sbx-rl')}",
        "net": {"policy_hidden": POLICY, "critic_hidden": CRITIC},
        "weights": traces.snapshot(weights),
        "mean": traces.plain(gaussian.mean()),
        "std": traces.plain(gaussian.stddev()),
        "q": traces.plain(critic.apply(critic_weights, observation, action)),
    }


if __name__ == "__main__":
    traces.write(traces.traces_folder(__doc__) / "simba.json", record())
