"""Calibrated Q-learning (arXiv:2303.05479): CQL that never pushes the policy's Q below what the data achieved,
so that online fine-tuning does not begin by unlearning."""

from dataclasses import replace

import torch
from pydantic import model_validator
from torch import Tensor

from lightsac.algos.cql import CQL, CQLSettings
from lightsac.core.batch import Batch
from lightsac.core.learner import Sampling
from lightsac.settings.options import Whole


class CalQLSettings(CQLSettings):
    bc_steps: Whole = 0

    @model_validator(mode="after")
    def _the_scale_is_fixed(self) -> "CalQLSettings":
        if self.has_auto_scale:
            raise ValueError("reward_scale=auto would outdate Cal-QL's stored returns to go; give a number")
        return self


class CalQL(CQL):
    """Calibrated Q-learning (Nakamoto et al. 2023, arXiv:2303.05479)."""

    Settings = CalQLSettings
    supports = CQL.supports - {"discrete", "hindsight"}

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, extras=("return_to_go",))

    def floor(self, batch: Batch, proposals: int) -> Tensor:
        assert batch.extras is not None
        from_policy = torch.arange(proposals, device=batch.action.device) >= self.settings.actions_per_proposal
        return batch.extras["return_to_go"][..., None, None].where(from_policy[:, None], -torch.inf)
