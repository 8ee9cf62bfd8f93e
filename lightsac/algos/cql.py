"""Conservative Q-learning, CQL(H) (arXiv:2006.04779): SAC whose Q is pushed down away from the data."""

import math
from typing import Any

import torch
from pydantic import model_validator
from torch import Tensor, nn

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError, notice
from lightsac.engine import folded
from lightsac.nets.action_values import ActionValues, action_values
from lightsac.nets.batch_norm import in_mode, uses_batch_statistics
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.nets.temperature import Temperature
from lightsac.settings.algo import EntropySettings
from lightsac.settings.options import Count, NonNegative, Number, Positive, Whole


class CQLSettings(EntropySettings):
    penalty_weight: NonNegative = 5.0
    """How hard Q is pushed down on actions outside the data (α in arXiv:2006.04779)."""
    penalty_temperature: Positive = 1.0
    """The temperature of the soft maximum over actions."""
    actions_per_proposal: Count = 10
    """The actions drawn from each of three proposals: uniform, π(s) and π(s′)."""
    target_gap: Number | None = None
    """Turns on a Lagrange multiplier that holds the penalty near this."""
    bc_steps: Whole = 20_000
    """The first updates, in which the policy only clones the data."""
    cloning_weight: NonNegative = 0.0
    """After those, the weight of the squared distance to the logged action, against Q over its own size."""
    backup_entropy: bool = False
    """Whether the TD target includes the entropy bonus."""
    max_q_backup: bool = False
    """The TD target takes the best of `actions_per_proposal` next actions."""
    sampled_gradient: Count | None = 4
    """Differentiates only this many proposals for each state, without bias. `null` differentiates all."""

    @model_validator(mode="after")
    def _dropout_would_bias_the_sample(self) -> "CQLSettings":
        if self.sampled_gradient and self.net.critic_dropout:
            raise ValueError("net.critic_dropout needs algo.sampled_gradient=null, or proposals are scored twice")
        return self


class Lagrange(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_weight = nn.Parameter(torch.zeros(1))

    def forward(self) -> Tensor:
        return self.log_weight.exp().clamp(max=1e6)

    def loss(self, batch: Batch, excess: Tensor) -> Metrics:
        return {"loss": -self() * excess, "weight": self()}


class CQL(Algorithm):
    """Conservative Q-learning (Kumar et al. 2020, arXiv:2006.04779)."""

    Settings = CQLSettings
    supports = EVERYTHING - {"memory", "rewards", "workers"}
    needs_data = True
    began_on_kernel: bool | None = None  # a run keeps to its path, so that it resumes exactly
    has_kernel = False  # built and checked, for this fit

    def build(self) -> None:
        sampling = self.settings.changed("actions_per_proposal", "max_q_backup", "sampled_gradient")
        sampling = [name for name in sampling if getattr(self.settings, name) is not None]
        if sampling and not self.spec.continuous:
            raise UserError(f"algo.{sampling[0]} has no effect: discrete actions are summed exactly. Leave it out.")
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.streams)
        self.critic_target = target_of(self.critic)
        self.temperature = Temperature(self.spec, self.settings)
        self.lagrange = None if self.settings.target_gap is None else Lagrange()

    def update(self, batch: Batch) -> Metrics:
        cloning = self.before(self.settings.bc_steps)
        metrics = self.descend(self.temperature, self.temperature_loss, batch)
        metrics |= self.descend(self.policy, self.cloning_loss if cloning else self.policy_loss, batch)
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        if self.lagrange is not None:
            metrics |= self.descend(self.lagrange, self.lagrange.loss, batch, metrics["critic/excess"])
        self.track(self.critic_target, self.critic)
        return metrics

    def temperature_loss(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            _, log_prob = self.policy(batch.observation).rsample()
        return self.temperature.loss(batch, log_prob)

    def cloning_loss(self, batch: Batch) -> Metrics:
        policy = self.policy(batch.observation)
        _, log_prob = policy.rsample()
        likelihood = policy.log_prob(batch.action)[..., None]
        return losses.improvement(batch, likelihood + self.temperature.bonus(log_prob), log_prob)

    def policy_loss(self, batch: Batch) -> Metrics:
        policy = self.policy(batch.observation)
        action, log_prob = policy.rsample()
        q = self.critic(batch.observation, action).amin(0)
        metrics = losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)
        if self.settings.cloning_weight:
            weight = self.settings.cloning_weight * batch.global_mean(q.abs())
            # Not the likelihood, which actions on a bound would rule, since they lie far out before the tanh.
            distance = (policy.choose() - batch.action)[..., : self.spec.continuous].square().sum(-1)
            cloning = distance + policy.cross_entropy(batch.action)
            metrics["loss"] = metrics["loss"] + weight * batch.mean(cloning[..., None])
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        count = self.settings.actions_per_proposal if self.settings.max_q_backup else 1
        action, log_prob = self.policy(batch.next_observation).repeated(count).rsample()
        q = action_values(self.critic_target, batch.next_observation, self.spec).of_each(action).amin(0)
        value = q + self.temperature.bonus(log_prob) if self.settings.backup_entropy else q
        return batch.reward + batch.discount * value.take_along_dim(q.argmax(-2, keepdim=True), -2).squeeze(-2)

    def critic_loss(self, batch: Batch) -> Metrics:
        on_kernel = self.has_kernel and self._suits_kernel()
        metrics, gaps = self._folded_terms(batch) if on_kernel else self._terms(batch)
        gap = batch.mean(gaps.mean(0))
        penalty = self.settings.penalty_weight * gap
        if self.lagrange is not None:
            metrics["excess"] = penalty - self.settings.target_gap
            penalty = self.lagrange().detach() * metrics["excess"]
        penalty = len(gaps) * penalty  # summed over critics, like the TD loss
        return metrics | {
            "loss": metrics["loss"] + penalty,
            "td_loss": metrics["loss"],
            "penalty": penalty,
            "gap": gap,
        }

    def soft_maximum(self, batch: Batch, values: ActionValues) -> Tensor:
        """Of Q over actions at s: [critic, ..., stream]."""
        temperature = self.settings.penalty_temperature
        actions, log_density = self.proposals(batch)
        floor = self.floor(batch, actions.shape[-2])
        exact = self.settings.sampled_gradient is None or not self.spec.continuous
        with torch.set_grad_enabled(exact):
            q = values.soft_best(actions, temperature)
            value, logits = losses.soft_maximum(q if floor is None else q.maximum(floor), log_density, temperature)
        if exact:
            return value
        # The gradient of a logsumexp is the softmax-weighted mean gradient, so a few draws estimate it.
        index, weight = losses.draw_by_weight(logits, self.settings.sampled_gradient)
        q = values.soft_best(actions[None].take_along_dim(index[..., None], -2), temperature)
        q = q if floor is None else q.maximum(floor[None].take_along_dim(index[..., None], -2))
        return value + (weight * (q - q.detach())).sum(-2)

    @torch.no_grad()
    def proposals(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Continuous parts [..., proposal, continuous] and the log-density of whatever proposed each."""
        rows, size, count = batch.action.shape[:-1], self.spec.continuous, self.settings.actions_per_proposal
        if not size:
            return batch.action.new_zeros(*rows, 1, 0), batch.action.new_zeros(*rows, 1)
        uniform = 2 * randomness.uniform((*rows, count, size), batch.action) - 1
        now, now_density = self.policy(batch.observation).repeated(count).rsample_continuous()
        later, later_density = self.policy(batch.next_observation).repeated(count).rsample_continuous()
        uniform_density = torch.full_like(now_density, -size * math.log(2))
        return torch.cat([uniform, now, later], -2), torch.cat([uniform_density, now_density, later_density], -1)

    def floor(self, batch: Batch, proposals: int) -> Tensor | None:
        """A value [..., proposal, 1] below which a proposal is not pushed. Plain CQL has none."""
        return None

    def _terms(self, batch: Batch) -> tuple[Metrics, Tensor]:
        """The TD loss, and how far the soft maximum lies above the logged action's Q: [critic, ..., stream]."""
        values = action_values(self.critic, batch.observation, self.spec)
        q = values.of(batch.action)
        metrics = losses.regression(batch, q, self.backup(batch), factor=1.0)
        has_batch_statistics = uses_batch_statistics(self.critic)
        with in_mode(self.critic, training=False):  # all actions meet one function, whatever layers the critic has
            if has_batch_statistics:
                values = action_values(self.critic, batch.observation, self.spec)
                q = values.of(batch.action)
            return metrics, self.soft_maximum(batch, values) - q

    # The kernel of engine/folded.cpp

    def _folded_terms(self, batch: Batch) -> tuple[Metrics, Tensor]:
        """`_terms`, from the same random numbers, with one pass over the logged action and the proposals."""
        features, target = self.critic.encoder(batch.observation), self.backup(batch)
        proposals, log_density = self.proposals(batch)
        floor = self.floor(batch, proposals.shape[-2])
        actions = torch.cat([batch.action.unsqueeze(-2), proposals], -2)
        scores = folded.q_of_each(features, actions, folded.weights_of(self.critic))
        q, proposed = scores[..., 0, :], scores[..., 1:, :]
        proposed = proposed if floor is None else proposed.maximum(floor)
        value, logits = losses.soft_maximum(proposed, log_density, self.settings.penalty_temperature)
        if self.settings.sampled_gradient is not None:  # the kernel skips the proposals that get no gradient
            index, weight = losses.draw_by_weight(logits.detach(), self.settings.sampled_gradient)
            is_drawn = index.unsqueeze(-2) == torch.arange(proposals.shape[-2]).unsqueeze(-1)
            share = (is_drawn * weight.mT).sum(-1, keepdim=True)
            value = value.detach() + (share * (proposed - proposed.detach())).sum(-2)
        return losses.regression(batch, q, target, factor=1.0), value - q

    def _suits_kernel(self) -> bool:
        is_stock = getattr(self.soft_maximum, "__func__", None) is STOCK_SOFT_MAXIMUM
        return is_stock and folded.serves(self.critic, self._actions_per_state())

    def _actions_per_state(self) -> int:
        return 1 + 3 * self.settings.actions_per_proposal

    def on_train_start(self) -> None:
        is_new = self.began_on_kernel is None or not self.clock.updates
        with self.precision_context():
            self.has_kernel = self.compile_mode is not False and self._suits_kernel()
        self.has_kernel &= is_new or bool(self.began_on_kernel)
        if self.has_kernel and (reason := folded.objection(self.critic, self.runs, self._actions_per_state())):
            notice(f"The penalty runs without its kernel, and more slowly, because {reason}.")
            self.has_kernel = False
        if is_new:
            self.began_on_kernel = self.has_kernel
        super().on_train_start()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.began_on_kernel and "training" in checkpoint["lightsac"]:
            checkpoint["lightsac"]["training"]["kernel"] = True

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self._is_fitting() and "training" in checkpoint["lightsac"]:
            self.began_on_kernel = "kernel" in checkpoint["lightsac"]["training"]


STOCK_SOFT_MAXIMUM = CQL.soft_maximum
