"""Behaviour cloning, optionally of the best episodes only."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, model_validator

from lightsac.algos.base import Algorithm
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Sampling
from lightsac.nets.heads import Policy
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.options import Fraction, Positive


class BCSettings(AlgorithmSettings):
    top_percent: Annotated[Positive, Field(le=100)] = 100.0
    """Only this percentage of the episodes is cloned, best first."""
    gamma: Fraction = 1.0
    """The discount under which `top_percent` ranks the episodes."""

    @model_validator(mode="after")
    def _cloning_has_no_values(self) -> "BCSettings":
        self.refuse("rewards", because="in cloning")
        self.net.refuse(
            "critic_layer_norm",
            "critic_dropout",
            "critic_hidden",
            "critic_init",
            because="in cloning, which has no critic",
        )
        if self.top_percent == 100:
            self.refuse("gamma", because="in cloning without top_percent")
        return self


class BC(Algorithm):
    """Behaviour cloning (Pomerleau 1988), and its top-percent form (Chen et al. 2021, arXiv:2106.01345)."""

    Settings = BCSettings
    supports = frozenset({"offline", "discrete", "encoder", "seeds", "ddp"})
    needs_data = True

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "deterministic")

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, best_episodes=self.settings.top_percent / 100)

    def update(self, batch: Batch) -> Metrics:
        return self.descend(self.policy, self.policy_loss, batch)

    def policy_loss(self, batch: Batch) -> Metrics:
        policy, size = self.policy(batch.observation), self.spec.continuous
        squared = (policy.mean - batch.action[..., :size]).square().sum(-1) / max(size, 1)
        return {"loss": batch.mean(squared + policy.cross_entropy(batch.action))}
