"""TD3+BC (arXiv:2106.06860): a deterministic policy climbs Q while staying near the logged actions."""

from lightsac.algos.td3 import TD3
from lightsac.core.batch import Batch, Metrics
from lightsac.settings.algo import TD3Settings
from lightsac.settings.options import NonNegative


class TD3BCSettings(TD3Settings):
    normalize_observations: bool = True
    q_weight: NonNegative = 2.5
    """The weight of Q, relative to its own size, against cloning (α in the paper)."""


class TD3BC(TD3):
    """TD3 with a cloning term (Fujimoto and Gu 2021, arXiv:2106.06860)."""

    Settings = TD3BCSettings
    supports = frozenset({"offline", "encoder", "n_step", "seeds", "ddp"})
    needs_data = True
    policy_steps_first = True

    def policy_loss(self, batch: Batch) -> Metrics:
        action = self.policy(batch.observation).mean
        q = self.critic(batch.observation, action)[0]
        weight = self.settings.q_weight / batch.global_mean(q.abs()).clamp(min=1e-8)
        cloning = batch.mean((action - batch.action).square())
        return {"loss": cloning - weight * batch.mean(q), "cloning_error": cloning}
