"""Behaviour cloning, with a mean or a flow, of single actions or of chunks."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, model_validator

from lightsac.algos.base import Algorithm
from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError
from lightsac.core.learner import Sampling
from lightsac.nets.flow import Flow, FlowPolicy, where_taken
from lightsac.nets.heads import Policy
from lightsac.policy.chunks import in_chunks, spec_of_chunks
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.options import Count, Fraction, Positive


class BCSettings(AlgorithmSettings):
    top_percent: Annotated[Positive, Field(le=100)] = 100.0
    """Only this percentage of the episodes is cloned, best first."""
    gamma: Fraction = 1.0
    """The discount under which `top_percent` ranks the episodes."""
    chunk: Count = 1
    """The actions that the policy plans at once, and plays before it looks again."""
    head: Literal["mean", "flow"] = "mean"
    """`mean` gives the average logged action. `flow` draws one, so it can follow demonstrations that disagree."""
    flow_steps: Count = 10
    """The Euler steps from noise to an action."""

    @model_validator(mode="after")
    def _the_head_has_its_own_settings(self) -> "BCSettings":
        if self.head == "mean":
            self.refuse("flow_steps", because="without head=flow")
        else:
            self.net.refuse("log_std", "log_std_range", because="in a flow, which is not a Gaussian")
        return self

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
    needs_reward = False

    def build(self) -> None:
        settings, spec = self.settings, spec_of_chunks(self.spec, self.settings.chunk)
        planner: Policy | FlowPolicy
        if settings.head == "mean":
            planner = Policy(spec, settings.net, "deterministic")
        elif spec.branches:
            raise UserError("algo.head=flow needs continuous actions, and this task has discrete ones. Leave it out.")
        else:
            planner = FlowPolicy(Flow(spec, settings.net), settings.flow_steps)
        self.policy = in_chunks(planner, self.spec, settings.chunk)

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, best_episodes=self.settings.top_percent / 100).of_chunks(self.settings.chunk)

    def update(self, batch: Batch) -> Metrics:
        return self.descend(self.policy, self.flow_loss if self.settings.head == "flow" else self.policy_loss, batch)

    def policy_loss(self, batch: Batch) -> Metrics:
        policy, size = self.policy(batch.observation), self.spec.continuous * self.settings.chunk
        squared = where_taken(batch, (policy.mean - batch.action[..., :size]).square()).sum(-1) / max(size, 1)
        return {"loss": batch.mean(squared + policy.cross_entropy(batch.action))}

    def flow_loss(self, batch: Batch) -> Metrics:
        planner = self.policy if self.settings.chunk == 1 else self.policy.planner
        return planner.flow.loss(batch)
